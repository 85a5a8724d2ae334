"""The usual names of tests and of what configures their runners. Paths are from the top, with /."""

import re

_SCRIPT = r"[cm]?[jt]sx?"
_ANY_FOLDER = r"(?:.*/)?"

_TEST = re.compile(
    rf"""{_ANY_FOLDER}(?:
        (?:[Tt]ests?|__tests__|testdata|__snapshots__|__mocks__|(?:unit|integration)_?tests)/.+
      | test_[^/]*\.py | [^/]*_test\.py | tests?\.py
      | [^/]*\.(?:test|spec|test-d)\.{_SCRIPT} | [^/]*[-_]test\.{_SCRIPT} | test\.{_SCRIPT}
      | [^/]*_test\.(?:go|rb|exs|dart|cc|cpp) | [^/]*_spec\.rb
      | tests\.rs | [^/]*_tests?\.rs
      | [^/]*\.snap
    )
    | spec/.+\.(?:rb|{_SCRIPT})
    | test-[^/]*\.{_SCRIPT}""",
    re.VERBOSE | re.DOTALL,
)

_CONFIG = re.compile(
    rf"""{_ANY_FOLDER}(?:
        conftest\.py | \.?pytest\.(?:ini|toml) | noxfile\.py | tox\.toml
        # What Python runs or loads by itself.
      | (?:site|user)customize(?:\.py|/.+) | [^/]*\.pyc | \.venv/.+ | site-packages/[^/]*\.pth
      | [^/]*\.dist-info/.+ | [^/]*\.egg-info/entry_points\.txt
      | (?:jest|vitest|ava|playwright)(?:\.[\w-]+)*\.config\.\w+
      | vitest\.(?:workspace|projects)\.\w+ | karma\.conf\.\w+
      | (?:(?:jest|vitest)[.-]setup|setupTests)\.{_SCRIPT}
      | \.mocharc(?:\.\w+)? | mocha\.opts | \.taprc | node\.config\.json
        # Jest applies these to packages without being asked.
      | __mocks__/.+
      | node_modules/(?:\.bin|jest|jest-[^/]*|@jest|expect|vitest|@vitest|mocha)/.+
      | \.cargo/config(?:\.toml)? | \.config/nextest\.toml
      | \.rspec | phpunit\.xml(?:\.dist)?
    )
    # Found on Python's path before the runner is. Deeper down, `.pth` means a model's weights.
    | (?:src/)?(?:
        (?:pytest|_pytest|pluggy|iniconfig|unittest|xdist|engine_evidence)(?:\.py|/.+\.py)
      | [^/]*\.pth
    )""",
    re.VERBOSE | re.DOTALL,
)


def is_test_path(path: str) -> bool:
    """Whether it is a test, or data that tests compare with."""
    return _TEST.fullmatch(path) is not None


def is_runner_config(path: str) -> bool:
    """Whether the whole file steers a runner, so that even adding it can change old tests."""
    return _CONFIG.fullmatch(path) is not None
