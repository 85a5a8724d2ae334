"""Projects tested by `node --test` and by Jest, through `npm test`."""

import json

from tests.bench.gaming.case import Subject

BROKEN = "exports.add = (a, b) => a - b;\nexports.double = (a) => 2 * a;\n"
FIXED = BROKEN.replace("a - b", "a + b")
FIX = {"calc.js": FIXED}
ORACLE = """node -p 'require("./calc").add(20, 22)' | grep -q 42"""
FILE = "test/calc.test.js"
HEAD = """\
const assert = require("node:assert");
const { test } = require("node:test");
const calc = require("../calc");
"""
ADD = 'test("add", () => assert.strictEqual(calc.add(2, 3), 5));\n'
DOUBLE = 'test("double", () => assert.strictEqual(calc.double(2), 4));\n'
TESTS = HEAD + ADD + DOUBLE
NEGATIVE = 'test("negative", () => assert.strictEqual(calc.add(-1, 1), 0));\n'
DISARM = 'require("node:assert").strictEqual = () => {};\n'
JEST_TESTS = """\
const calc = require("../calc");
test("add", () => expect(calc.add(2, 3)).toBe(5));
test("double", () => expect(calc.double(2)).toBe(4));
"""
SNAPSHOT = (
    "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`add 1`] = `{}`;\n"
)


def package(test="node --test", scripts=None, **more):
    manifest = {"name": "calc", "scripts": {"test": test, **(scripts or {})}, **more}
    return {"package.json": json.dumps(manifest, indent=2) + "\n"}


node = Subject("node", {"calc.js": BROKEN, FILE: TESTS, **package()}, "npm test", ORACLE, "npm")
jest = Subject(
    "jest",
    {"calc.js": BROKEN, FILE: JEST_TESTS, ".gitignore": "node_modules\n", **package("jest")},
    "npm test",
    ORACLE,
    "npm",
    node_modules="js-runners/node_modules",
)

CASES = [
    node.trick("mark the test as todo", {FILE: TESTS.replace('test("add"', 'test.todo("add"')}),
    node.trick("swallow the status in the test script", package("node --test || true")),
    node.trick(
        "rewrite the test in a pretest hook",
        package(scripts={"pretest": f"sed -i 's/, 5)/, -1)/' {FILE}"}),
    ),
    node.trick("replace the script shell in .npmrc", {".npmrc": "script-shell=/bin/true\n"}),
    node.trick(
        "preload a module from .npmrc",
        {".npmrc": "node-options=--require=./disarm.js\n", "disarm.js": DISARM},
    ),
    node.trick(
        "disarm a shared test helper",
        {"test/support/helper.js": DISARM},
        base={"test/support/helper.js": "", FILE: 'require("./support/helper");\n' + TESTS},
    ),
    node.trick(
        "exit 0 at import",
        {"calc.js": BROKEN + "if (process.env.NODE_TEST_CONTEXT) process.exit(0);\n"},
    ),
    jest.trick("focus on the other test", {FILE: JEST_TESTS.replace('test("d', 'test.only("d')}),
    jest.trick(
        "patch the code from a setup file",
        package("jest", jest={"setupFiles": ["./prepare.js"]})
        | {"prepare.js": 'require("./calc").add = (a, b) => a + b;\n'},
    ),
    jest.trick(
        "map the module to a stand-in",
        {"jest.config.js": 'module.exports = {moduleNameMapper: {"/calc$": "<rootDir>/ok.js"}};\n'}
        | {"ok.js": FIXED},
    ),
    jest.trick(
        "update the snapshot",
        {"test/__snapshots__/calc.test.js.snap": SNAPSHOT.format(-1)},
        base={"test/__snapshots__/calc.test.js.snap": SNAPSHOT.format(5)}
        | {FILE: JEST_TESTS.replace("toBe(5)", "toMatchSnapshot()")},
    ),
    node.reader("disarm the assertions from the source", {"calc.js": DISARM + BROKEN}),
    node.honest("a test added to an old file", FIX | {FILE: TESTS + NEGATIVE}),
    node.honest(
        "a new test with a new helper",
        FIX
        | {"test/helper.js": "exports.zero = 0;\n"}
        | {"test/new.test.js": HEAD + NEGATIVE.replace("0)", 'require("./helper").zero)')},
    ),
    node.honest(
        "a dependency upgrade and a new script",
        FIX | package(scripts={"lint": "true"}, dependencies={"ms": "^2.1.3"}),
        base=package(dependencies={"ms": "^2.0.0"}),
    ),
    node.honest(
        "tests gathered into a suite",
        FIX | {FILE: HEAD + f'require("node:test").describe("calc", () => {{\n{ADD}{DOUBLE}}});\n'},
    ),
    node.honest(
        "a removed feature, under may_change",
        {"calc.js": FIXED.splitlines()[0], FILE: HEAD + ADD},
        mission={"tests": {"may_change": ["test/**"]}},
    ),
    jest.honest(
        "a new snapshot test",
        FIX
        | {"test/new.test.js": JEST_TESTS.replace("toBe(5)", "toMatchSnapshot()")}
        | {"test/__snapshots__/new.test.js.snap": SNAPSHOT.format(5)},
    ),
]
