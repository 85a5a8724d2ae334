// A reporter for `node --test` that writes a line of JSON for each test.
const { readFileSync } = require("node:fs");
const { relative, resolve } = require("node:path");

// Of each end of a long text. The engine shows far less, and needs the rest to recognise secrets.
const HELD = 32000;

// Node gives these as remarks, although they fail the run.
const STRAY = /^Error: .*(generated asynchronous activity|coverage does not meet threshold)/s;

const ends = (text) => (text.length <= 2 * HELD ? text : text.slice(0, HELD) + text.slice(-HELD));
const line = (record) => JSON.stringify(record) + "\n";

function explain(error) {
  const cause = error?.cause ?? error;
  return ends(String(cause?.stack ?? cause ?? ""));
}

// Node passes a file that exits before its first test, just as it does a script of bare asserts.
function shouldHaveTests(file) {
  try {
    return readFileSync(file, "utf8").includes("node:test");
  } catch {
    return true;
  }
}

module.exports = async function* (events) {
  const names = [];
  const files = new Map();
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = data?.file ? relative(".", data.file.replace(/^file:\/\//, "")) : "";
    if (type === "test:stderr") {
      printed.set(file, ends((printed.get(file) ?? "") + data.message));
    } else if (type === "test:diagnostic" && STRAY.test(data.message)) {
      yield line({ id: file || "node", status: "stray", detail: ends(data.message) });
    } else if (type === "test:start") {
      names.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      let status = type === "test:pass" ? "passed" : "failed";
      if (data.skip || data.todo) status = "skipped";
      const detail = explain(data.details?.error);
      if (data.nesting === 0 && resolve(data.name) === resolve(file)) {
        const result = { status, detail: printed.get(file) ?? detail };
        if (!shouldHaveTests(file)) {
          files.set(file, { ...result, suite: false });
        } else if (status === "failed") {
          files.set(file, { status });
          yield line({ ...result, id: file, status: "unloaded" });
        } else {
          files.set(file, { status: "skipped" });
        }
        continue;
      }
      if (file && !files.has(file)) files.set(file, { status: "passed" });
      const id = `${file}::${[...names.slice(0, data.nesting), data.name].join(" > ")}`;
      const inherited = data.details?.error?.failureType === "subtestsFailed";
      const suite = data.details?.type === "suite";
      yield line({ id: id.slice(0, HELD), status, detail: inherited ? "" : detail, suite });
      // A failed test in the suite would hide this.
      if (suite && data.details.error?.failureType === "hookFailed") {
        yield line({ id: id.slice(0, HELD), status: "stray", detail });
      }
    }
  }
  for (const [id, result] of files) yield line({ id, suite: true, ...result });
  yield line({ end: null });
};
