"""AVA. `probes/javascript/ava.cjs` writes its report."""

from engine.runners.known.npm import package_key
from engine.runners.records import read_records
from engine.runners.runner import PathPatterns, TestRunner

RUNNER = TestRunner(
    name="ava",
    mention="ava",
    read=read_records,
    configuration=PathPatterns(r"ava(?:\.[\w-]+)*\.config\.\w+"),
    manifests=(package_key("ava"),),
)
