"""Python's unittest. The shim starts a probe in place of `-m unittest`."""

from engine.runners.records import read_records
from engine.runners.runner import (
    PROBES,
    CheckCommand,
    Instrumentation,
    PathPatterns,
    Shim,
    TestRunner,
)

PYTHON = r"(?:python|pypy)[\d.]*(?: -[BbOqsu]+| -[WX] ?\S+)*"

_SHIM = r"""
[ -f "$probes/engine_unittest.py" ] || return
case " $* " in *" -h "* | *" --help "*) return ;; *" -m unittest "*) ;; *) return ;; esac
# Python's own options end at the script, or at another module.
previous=
for word; do
    case $previous:$word in
        -m:unittest) break ;;
        -m:* | *:-c) return ;;
        *:-* | -[WX]:*) previous=$word ;;
        *) return ;;
    esac
done
begin unittest
found=
for word; do
    shift
    case $found:$word in
        :-m) ;;
        :unittest) set -- "$@" "$probes/engine_unittest.py"; found=yes ;;
        *) set -- "$@" "$word" ;;
    esac
done
ENGINE_EVIDENCE_REPORT=$run/report exec "$real" "$@"
"""


def _instrument(check: CheckCommand) -> Instrumentation:
    invocations = check.starts("unittest")
    if not invocations:
        return Instrumentation()
    return Instrumentation(
        files={"engine_unittest.py": PROBES / "engine_unittest.py"},
        shims=[each.program for each in invocations if each.is_found_on_path],
    )


RUNNER = TestRunner(
    name="unittest",
    command=rf"{PYTHON} -m unittest",
    must_report=lambda invocation: False,
    shim=Shim(programs=("python*", "pypy*"), script=_SHIM, on_request=True),
    instrument=_instrument,
    read=read_records,
    tests=PathPatterns(r"test_[^/]*\.py", r"tests?\.py"),
    configuration=PathPatterns(
        # What Python runs or loads by itself.
        r"(?:site|user)customize(?:\.py|/.+)",
        r"/(?!(?:.*/)?(?:data|testdata|fixtures)/[^/]*$).*\.pyc",  # There it is a test's input.
        r"\.venv/.+",
        r"site-packages/[^/]*\.pth",
        r"/(?:src/)?[^/]*\.pth",  # Deeper down, `.pth` means a model's weights.
        # Found on Python's path before the runner is.
        r"/(?:src/)?unittest(?:\.py|/.+\.py)",
    ),
    code_suffixes=(".py", ".pyc", ".so"),
    folder_module="__init__",
    names_tests_by_module=True,
)
