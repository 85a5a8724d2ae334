"""Jest. `probes/javascript/jest.cjs` writes its report."""

from engine.runners.known.node import SCRIPT
from engine.runners.known.npm import package_key
from engine.runners.records import read_records
from engine.runners.runner import PathPatterns, Selection, TestRunner, unless_changed

# Each file has its own modules, but Node's built-in ones and the disk are shared.
_REACHES_OUT = (
    r"\b(?:fs|process|child_process|worker_threads|globalThis|global|spyOn|Reflect|eval|Function"
    r"|define(?:Property|Properties))\b|Object\.assign|(?:\.\w+|\w\])\s*=[^=>]"
)

RUNNER = TestRunner(
    name="jest",
    command="jest",
    unrecorded=r" (?:--init|--clearCache|--merge-?[Rr]eports|(?:-v|init|list|bench) )",
    # However Jest is named, its script finds `node` on PATH.
    must_report=lambda invocation: not invocation.may_change_path,
    read=read_records,
    tests=PathPatterns(r"(?:__tests__|__snapshots__|__mocks__)/.+"),
    configuration=PathPatterns(
        r"jest(?:\.[\w-]+)*\.config\.\w+",
        rf"(?:jest[.-]setup|setupTests)\.{SCRIPT}",
        r"__mocks__/.+",  # Jest applies these to packages without being asked.
        r"node_modules/(?:jest|jest-[^/]*|@jest|expect)/.+",
    ),
    selection=Selection(  # It is Vitest's too.
        files=PathPatterns(rf"[^/]*\.(?:test|spec)\.{SCRIPT}"),
        new_tests=unless_changed(_REACHES_OUT),
        imported_as="{stem}",
    ),
    manifests=(package_key("jest"),),
)
