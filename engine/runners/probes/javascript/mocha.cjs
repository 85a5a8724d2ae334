// Listens to the events that Mocha sends to its reporter.
"use strict";
const { readFileSync } = require("fs");
const { Report, compared, explain, wrap } = require("./report.cjs");

const BAILED = "mocha stopped at its first failure: take `--bail` off to see every test";
const ABORTED = "mocha stopped early, at an error that came after its test had ended";

let report = null;
let running = null; // One that starts meanwhile is a test's own.
let loading = null;
const entries = new Map();

function begin(mocha) {
  if (report || !(report = Report.claim("mocha"))) return;
  report.begin();
  mocha.suite.on("pre-require", (context, file) => (loading = file));
  mocha.suite.on("post-require", () => (loading = null));
  process.prependListener("exit", () => {
    // A last hook may end the process on purpose.
    if (running && !running.isParallelMode?.() && entries.size >= running.total) finish(running);
    if (!loading || report.isComplete) return;
    report.uncaught = null;
    report.add({ file: holdsTests(loading) ? loading : null, status: "unloaded" });
  });
}

// A helper among the test files will have no tests to show, once it is mended.
function holdsTests(file) {
  try {
    return /\b(describe|it|suite|test)\s*[.(]/.test(readFileSync(file, "utf8"));
  } catch {
    return false;
  }
}

function titlesOf(runnable) {
  if (runnable.titlePath) return runnable.titlePath();
  return runnable.root ? [] : [...titlesOf(runnable.parent), runnable.title]; // before Mocha 4
}

function fail(runnable, error) {
  const values = error?.showDiff && "expected" in error && compared(error.expected, error.actual);
  const detail = [explain(error), values].filter(Boolean).join("\n");
  if (runnable.type === "test") return note(runnable, "failed", detail);
  const file = runnable.file ?? runnable.parent?.file;
  // A hook's title goes on to name the test that came next, which a new one would change.
  const titles = titlesOf(runnable).map((title) => title.replace(/^(".*" hook.*?) for ".*/s, "$1"));
  report.add({ file, titles, status: "stray", detail });
}

// A test that has passed can still fail, by calling `done` again for one.
function note(test, status, detail) {
  if (!entries.has(test))
    entries.set(test, report.add({ file: test.file, titles: titlesOf(test) }));
  const entry = entries.get(test);
  if (entry.status !== "failed") Object.assign(entry, { status, detail });
}

function finish(runner) {
  running = null;
  report.isComplete = true;
  const isShort = runner.isParallelMode?.() || entries.size < runner.total;
  if (runner.failures && runner.suite._bail && isShort) report.problem = BAILED;
  else if (runner._abort && isShort) report.problem = ABORTED;
  entries.clear();
  report.save();
}

function listen(runner, event, runnable, error) {
  if (event === "start" && !running) {
    running = runner;
    loading = null;
    report.isComplete = false;
  }
  if (runner !== running) return;
  if (event === "pass") note(runnable, runner._opts?.dryRun ? "skipped" : "passed");
  else if (event === "pending" && runnable.type === "test") note(runnable, "skipped");
  else if (event === "fail") fail(runnable, error);
  else if (event === "end") finish(runner);
}

module.exports = ({ exports: Mocha }) => {
  for (const method of ["loadFiles", "loadFilesAsync", "run"]) {
    wrap(Mocha.prototype, method, function (proceed) {
      begin(this);
      return proceed();
    });
  }
  wrap(Mocha.Runner.prototype, "emit", function (proceed, ...event) {
    if (report) listen(this, ...event);
    return proceed();
  });
};
