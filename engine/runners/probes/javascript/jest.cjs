// Adds a reporter to Jest's scheduler. One given as an option would displace the project's own.
"use strict";
const { createRequire } = require("module");
const { Report, explain, wrap } = require("./report.cjs");

const BAILED = "jest stopped at a failure: take `--bail` off to see every test";

let report = null;
let projects = [];

function nameOf(project) {
  const name = project.displayName?.name ?? project.displayName;
  if (name || projects.length < 2) return name;
  return `project ${projects.indexOf(project) + 1}`;
}

function addFile(test, result) {
  const place = { file: test.path, project: nameOf(test.context.config) };
  for (const { ancestorTitles, title, status, failureMessages } of result.testResults) {
    report.add({
      ...place,
      titles: [...ancestorTitles, title].filter(Boolean),
      status: status === "passed" || status === "failed" ? status : "skipped",
      detail: (failureMessages ?? []).join("\n"),
    });
  }
  if (result.testExecError) {
    const status = result.testResults.length ? "stray" : "unloaded";
    report.add({
      ...place,
      status,
      detail: result.failureMessage || explain(result.testExecError),
    });
  }
}

async function schedule(proceed, tests) {
  report.begin();
  report.select(tests, (test) => test.path, { isIsolated: true });
  report.isComplete = false;
  let finished = 0;
  this.addReporter({
    onTestResult(test, result) {
      finished++;
      addFile(test, result);
    },
    onRunComplete() {
      if (finished < tests.length) report.problem = BAILED;
      else report.isComplete = true;
    },
    onRunStart() {},
    onTestStart() {},
    getLastError() {},
  });
  const results = await proceed();
  // This is how a bar for coverage fails the run.
  for (const error of this._dispatcher.getErrors()) {
    report.add({ titles: ["a reporter"], status: "stray", detail: explain(error) });
  }
  return results;
}

async function schedulerOf(core) {
  if (core.TestScheduler) return core.TestScheduler.prototype; // before Jest 27
  return Object.getPrototypeOf(await core.createTestScheduler({ reporters: [] }, {}, {}));
}

module.exports = (loaded) => {
  const core = loaded.exports;
  async function runCLI(...args) {
    if (report || !(report = Report.claim("jest"))) return core.runCLI(...args);
    wrap(await schedulerOf(core), "scheduleTests", schedule);
    watchProjects(createRequire(loaded.filename));
    try {
      return await core.runCLI(...args);
    } catch (error) {
      report.uncaught = explain(error); // from `globalTeardown`, for one
      throw error;
    }
  }
  // Its exports cannot be assigned to.
  loaded.exports = Object.create(core, { runCLI: { value: runCLI, enumerable: true } });
};

// Only the order in the configuration tells projects apart that have no names.
function watchProjects(load) {
  wrap(load("jest-config"), "readConfigs", async (proceed) => {
    const read = await proceed();
    projects = read.configs;
    return read;
  });
}
