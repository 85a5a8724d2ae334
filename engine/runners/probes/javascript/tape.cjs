// Listens to tape's tests. Its TAP has only their assertions, without files or nesting.
"use strict";
const { fileURLToPath } = require("url");
const { Report, compared, explain, wrap } = require("./report.cjs");

let report = null;
let harness = null; // the first to get a test; a later one is a test's own
let isDrained = false;
const declared = [];
const running = [];

function begin() {
  if (report || !(report = Report.claim("tape"))) return;
  report.begin();
  process.once("beforeExit", () => (isDrained = true));
  report.beforeSave = () => {
    // A last test may end the process on purpose.
    const due = declared.filter((test) => isChosen(test));
    report.isComplete = due.length ? due.every((test) => test.ended) : isDrained;
  };
  report.onCrash = (detail) => {
    if (running.length) running[running.length - 1](detail);
    else report.add({ status: report.entries.length ? "stray" : "unloaded", detail });
  };
}

const isChosen = (test) => !harness._only || harness._only === test || harness._only === test.name;

// Returns the project's file that is declaring a test.
function callingFile() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (error, frames) => frames, stackTraceLimit: 30 });
  const { stack } = new Error();
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return stack
    .map((frame) => frame.getFileName() ?? "")
    .map((file) => (file.startsWith("file:") ? fileURLToPath(file) : file))
    .find(
      (file) => file[0] === "/" && !file.includes("/node_modules/") && !file.startsWith(__dirname),
    );
}

function describe(result) {
  const values = "expected" in result && compared(result.expected, result.actual);
  const error = result.actual instanceof Error ? result.actual : result.error;
  const thrown = ["error", "doesNotThrow"].includes(result.operator) && error && explain(error);
  return [result.name, values, thrown, result.at && `at ${result.at}`].filter(Boolean).join("\n");
}

function follow(test, file, outer) {
  const titles = [...outer, String(test.name)];
  let entry = null;
  let hasAsserted = false;
  const start = () => {
    entry = entry ?? report.add({ file, titles, detail: "" });
    entry.status = entry.status ?? (test._skip || test._todo ? "skipped" : "passed");
  };
  const fail = (detail) => {
    start();
    Object.assign(entry, { status: "failed", detail: `${entry.detail}${detail}\n` });
  };
  test.once("prerun", () => {
    start();
    running.push(fail);
  });
  test.once("end", () => running.includes(fail) && running.splice(running.indexOf(fail), 1));
  test.on("test", (inner) => follow(inner, file, titles));
  test.on("result", (result) => {
    if (typeof result === "string") return; // a comment
    const counts = !result.skip && !result.todo;
    if (counts && !result.ok) return fail(describe(result));
    // A test is skipped if all of its assertions are.
    hasAsserted = hasAsserted || counts;
    if (entry && entry.status !== "failed") entry.status = hasAsserted ? "passed" : "skipped";
  });
}

module.exports = ({ exports: Results }) => {
  if (/\/(\.bin|tape\/bin)\/tape$/.test(process.argv[1])) begin();
  wrap(Results.prototype, "push", function (proceed, test) {
    begin();
    harness = harness ?? this;
    if (report && this === harness) {
      declared.push(test);
      follow(test, callingFile(), []);
    }
    return proceed();
  });
  // As the process exits, tape fails the tests that have not ended, and then closes.
  wrap(Results.prototype, "close", function (proceed) {
    if (report && this === harness) report.save();
    return proceed();
  });
};
