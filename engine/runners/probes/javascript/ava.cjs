// Listens to the events that AVA sends to its reporter.
"use strict";
const { existsSync } = require("fs");
const { pathToFileURL } = require("url");
const { Report, explain, wrap } = require("./report.cjs");

const STRAY = [
  "hook-failed",
  "internal-error",
  "missing-ava-import",
  "shared-worker-error",
  "uncaught-exception",
  "unhandled-rejection",
  "worker-failed",
];

function describe({ type, err }) {
  if (!err) return type;
  const values = (err.formattedDetails ?? err.values ?? []).map(
    (v) => `${v.label}\n${v.formatted}`,
  );
  return [...values, err.formattedError ?? explain(err)].join("\n");
}

function listen(report, event, stats) {
  const { type, testFile: file, title } = event;
  const add = (status, detail) => report.add({ file, titles: [title], status, detail });
  if (type === "selected-test" && (event.skip || event.todo)) add("skipped");
  // A test that is marked as failing passes by failing, so it shows nothing.
  else if (type === "test-passed") add(event.knownFailing ? "skipped" : "passed");
  else if (type === "test-failed") add("failed", describe(event));
  else if (type === "timeout") report.problem = "ava timed out before the tests had ended";
  else if (type === "process-exit") report.problem = "ava stopped a file that called process.exit";
  else if (STRAY.includes(type)) {
    const status = stats.byFile.get(file)?.declaredTests === 0 ? "unloaded" : "stray";
    // A worker's end repeats the error that caused it.
    const isKnown = report.entries.some((each) => each.file === file && each.status === status);
    if (isKnown && type === "worker-failed") return;
    report.add({ file, status, detail: describe(event) });
  }
}

module.exports = async (folder) => {
  const report = Report.claim("ava");
  const file = `${folder}/lib/run-status.js`;
  if (!existsSync(file)) return;
  const { default: RunStatus } = await import(pathToFileURL(file));
  wrap(RunStatus.prototype, "emitStateChange", function (proceed, event) {
    report.begin();
    listen(report, event, this.stats);
    return proceed();
  });
  wrap(RunStatus.prototype, "suggestExitCode", function (proceed) {
    const { files, finishedWorkers, failedWorkers, remainingTests } = this.stats;
    const isShort = remainingTests > 0 || finishedWorkers + failedWorkers < files;
    if (isShort && !report.problem) {
      report.problem = "ava left tests unrun, after a failed hook or because of `--fail-fast`";
    }
    report.isComplete = true;
    return proceed();
  });
};
