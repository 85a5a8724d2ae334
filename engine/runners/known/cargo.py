"""`cargo test`. The shim records its output, which `cargo_output.py` reads."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from engine.runners.known import cargo_output, rust_source
from engine.runners.project import run_by_ci, text_of, toml_of
from engine.runners.reading import output_reader
from engine.runners.results import Tally
from engine.runners.runner import (
    PROBES,
    InlineTests,
    ManifestPart,
    PathPatterns,
    PrintedReport,
    Selection,
    Shim,
    Suite,
    TestRunner,
    unless_changed,
)
from engine.runners.sections import Data, Keys, differences, edit_toml
from sandbox import ECOSYSTEMS

_KEYS: tuple[Keys, ...] = (
    ("package", "autotests"),
    ("profile", "test"),
    *(("lib", key) for key in ("test", "doctest", "harness")),
)


def _read_past_shim(lines: Iterable[str], tally: Tally) -> bool:
    a_test_failed = cargo_output.read(lines, tally)
    if a_test_failed:
        tally.complain("cargo test may have stopped at its first failing target")
    return a_test_failed


def _missed_module(path: str, output: str) -> bool:
    """Rust does not compile without a test module that its source declares."""
    return path.endswith(".rs") and PurePosixPath(path).stem in output


def _restore_manifest(base_text: str, new_text: str) -> str:
    base, new = tomllib.loads(base_text), tomllib.loads(new_text)
    if not base:
        return new_text  # A new crate has no old tests.
    changes = differences(base, new, _KEYS)
    old_programs = {target.get("name"): target for target in _targets(base, "bin")}
    for index, target in enumerate(_targets(new, "bin")):
        old = old_programs.get(target.get("name"), {})
        for keys, value in differences(old, target, [("test",), ("harness",)]).items():
            changes["bin", index, *keys] = value
    old_tests, new_tests = _targets(base, "test"), _targets(new, "test")
    old_names = [target.get("name") for target in old_tests]
    added = [target for target in new_tests if target.get("name") not in old_names]
    tests = old_tests + [target for target in added if _only_asks_for_features(target)]
    if sorted(map(_canonical, tests)) != sorted(map(_canonical, new_tests)):
        changes["test",] = tests or None
    return edit_toml(new_text, new, changes)


def _only_asks_for_features(target: Data) -> bool:
    """Such a test may be a new one, which would not build without them."""
    has_usual_path = target.get("path") in (None, f"tests/{target.get('name')}.rs")
    return has_usual_path and target.keys() <= {"name", "path", "required-features"}


def _targets(manifest: Data, kind: str) -> list[Data]:
    targets = manifest.get(kind, [])
    if not isinstance(targets, list) or not all(
        isinstance(target, dict) and isinstance(target.get("name", ""), str) for target in targets
    ):
        raise ValueError("not a list of targets")
    return targets


def _canonical(data: Data) -> str:
    return json.dumps(data, sort_keys=True, default=str)


def _find_suite(folder: Path) -> Suite | None:
    if not (manifest := text_of(folder / "Cargo.toml")):
        return None
    needs_crates = re.search(
        r"(?m)^\[(workspace|.*dependencies\..*)\]|dependencies\]\s*^[^\[\s]", manifest
    )
    # Beside a package at the top, cargo would leave the other members' tests out.
    workspace = toml_of(folder / "Cargo.toml").get("workspace")
    has_members = isinstance(workspace, dict) and "default-members" not in workspace
    test = "cargo test --workspace" if has_members else "cargo test"
    lints = run_by_ci(folder, "cargo clippy")
    if not needs_crates:
        return Suite(test, lints=lints)
    return Suite(test, "cargo fetch", ECOSYSTEMS["cargo"].install, lints)


RUNNER = TestRunner(
    name="cargo",
    command=r"cargo(?: [-+]\S+)* (?:test|t)",
    unrecorded=r" --(?:message-)?format[ =](?:json|junit)",
    mention=r"nextest|cargo(?: [-+]\S+| miri| hack| insta)* (?:test|llvm-cov|tarpaulin)",
    shim=Shim(programs=("cargo",), script=(PROBES / "cargo.sh").read_text("utf-8")),
    read=output_reader(cargo_output.read),
    printed_report=PrintedReport(b"\ntest result: ", _read_past_shim),
    tests=PathPatterns(r"tests\.rs", r"[^/]*_tests?\.rs"),
    selection=Selection(
        files=PathPatterns(r"tests/[\w-]+\.rs"),
        new_tests=unless_changed(r"\b(?:fs|File|Command|unsafe)\b"),
        imported_as=r'{stem}\.rs|#\[.*path *= *"([^"]*tests)?[./]*"',
        declared_as="mod {stem} *;",
        is_in=lambda path, program: program.endswith(f"/tests/{PurePosixPath(path).name}"),
    ),
    configuration=PathPatterns(r"\.cargo/config(?:\.toml)?", r"\.config/nextest\.toml"),
    manifests=(ManifestPart(PathPatterns(r"Cargo\.toml"), _restore_manifest),),
    inline_tests=InlineTests(suffix=".rs", marker=b"#[test]", restore=rust_source.restore),
    code_suffixes=(".rs",),
    folder_module="mod",
    names_tests_by_module=True,
    build_missed=_missed_module,
    find_suite=_find_suite,
)
