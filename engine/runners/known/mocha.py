"""Mocha. `probes/javascript/mocha.cjs` writes its report."""

from engine.runners.known.npm import package_key
from engine.runners.records import read_records
from engine.runners.runner import PathPatterns, TestRunner

RUNNER = TestRunner(
    name="mocha",
    mention="mocha",
    read=read_records,
    configuration=PathPatterns(r"\.mocharc(?:\.\w+)?", r"mocha\.opts", r"node_modules/mocha/.+"),
    manifests=(package_key("mocha"),),
)
