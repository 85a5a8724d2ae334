"""Vitest. `probes/javascript/vitest.cjs` writes its report."""

import re

from engine.runners.known import jest, vitest_source
from engine.runners.known.node import SCRIPT
from engine.runners.known.npm import package_key
from engine.runners.records import read_records
from engine.runners.runner import ManifestPart, PathPatterns, TestRunner


def _restore_vite_config(base_text: str, new_text: str) -> str:
    """Put the whole file back if its `test` block has changed, since it is a program."""
    if _test_block(base_text) == _test_block(new_text):
        return new_text
    return base_text or "export default {};\n"


def _test_block(text: str) -> str:
    start = re.search(r"""\btest['"]?\s*[:,=}]""", text)
    if start is None:
        return ""
    depth, end = 0, len(text)
    for brace in re.finditer("[{}]", text[start.start() :]):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            end = start.start() + brace.end()
            break
    return "".join(text[start.start() : end].split())


RUNNER = TestRunner(
    name="vitest",
    command="vitest",
    unrecorded=jest.RUNNER.unrecorded,
    must_report=jest.RUNNER.must_report,
    read=read_records,
    configuration=PathPatterns(
        r"vitest(?:\.[\w-]+)*\.config\.\w+",
        r"vitest\.(?:workspace|projects)\.\w+",
        rf"vitest[.-]setup\.{SCRIPT}",
        r"node_modules/@?vitest/.+",
    ),
    inline_tests=vitest_source.INLINE_TESTS,
    manifests=(
        package_key("vitest"),
        ManifestPart(PathPatterns(r"vite\.config\.[cm]?[jt]s"), _restore_vite_config),
    ),
)
