// Reads Vitest's own state. A reporter given as an option would displace the project's own.
"use strict";
const { existsSync, readFileSync, readdirSync } = require("fs");
const { pathToFileURL } = require("url");
const { Report, explain, wrap } = require("./report.cjs");

const BAILED = "vitest stopped at a failure: take `--bail` off to see every test";
const STATUSES = { pass: "passed", fail: "failed" };

// Returns the file that exports the main class. Its name changes with each release.
function mainFile(folder) {
  const chunks = `${folder}/dist/chunks`;
  return (existsSync(chunks) ? readdirSync(chunks) : [])
    .map((name) => `${chunks}/${name}`)
    .filter((file) => /\/cli-api[^/]*\.js$/.test(file))
    .find((file) => /^export \{.* Vitest as /m.test(readFileSync(file, "utf8")));
}

const describe = (errors) =>
  errors.map((error) => [explain(error), error?.diff ?? ""].join("\n")).join("");

function* entriesOf(task, place, titles) {
  const errors = task.result?.errors ?? [];
  if (!task.tasks) {
    const status = STATUSES[task.result?.state] ?? "skipped";
    yield { ...place, titles, status, detail: describe(errors) };
    return;
  }
  for (const inner of task.tasks) yield* entriesOf(inner, place, [...titles, inner.name]);
  if (task.result?.state === "fail" && errors.length) {
    const isUnloaded = !titles.length && !task.tasks.length;
    yield { ...place, titles, status: isUnloaded ? "unloaded" : "stray", detail: describe(errors) };
  }
}

function read(vitest, report) {
  const files = vitest.state.getFiles();
  report.entries = files.flatMap((file) => [
    ...entriesOf(file, { file: file.filepath, project: file.projectName }, []),
  ]);
  if (!vitest.config.dangerouslyIgnoreUnhandledErrors) {
    for (const error of vitest.state.getUnhandledErrors()) {
      report.add({ file: error?.VITEST_TEST_PATH, status: "stray", detail: explain(error) });
    }
  }
  if (vitest.isCancelling) report.problem = BAILED;
}

// Whether each file gets a worker of its own.
function isolates(vitest) {
  const shares = (options) => options?.isolate === false || options?.singleFork || options?.singleThread;
  return (vitest.projects ?? [vitest]).every(
    ({ config }) =>
      ["forks", "threads"].includes(config.pool) &&
      ![config, config.poolOptions?.[config.pool]].some(shares),
  );
}

function follow(vitest, report) {
  let missedCoverage = false;
  report.isComplete = true; // It may find no files to run.
  report.begin();
  wrap(vitest, "runFiles", async (proceed, files) => {
    report.select(files, (file) => file.moduleId ?? file[1], { isIsolated: isolates(vitest) });
    report.isComplete = false;
    const result = await proceed();
    read(vitest, report);
    if (missedCoverage) report.add({ titles: ["coverage"], status: "stray" });
    report.isComplete = true;
    return result;
  });
  // A missed bar shows only in the exit code, which a failed test may have set already.
  wrap(vitest, "reportCoverage", async (proceed) => {
    const before = process.exitCode;
    process.exitCode = undefined;
    try {
      return await proceed();
    } finally {
      missedCoverage = Boolean(process.exitCode);
      process.exitCode = process.exitCode || before;
    }
  });
}

// Before Vitest 3, only a reporter is handed the object. Naming ours displaces those of the
// configuration, so we start them.
function followAsReporter(folder, report) {
  const isNamed = process.argv.some((word) => word.startsWith("--reporter"));
  const builtIn = `${folder}/dist/reporters.js`;
  const canStart = existsSync(builtIn) && readFileSync(builtIn).includes("ReportersMap");
  const usual = isNamed || canStart ? [] : ["--reporter=default"];
  process.argv.splice(2, 0, ...usual, `--reporter=${__dirname}/vitest-reporter.mjs`);
  process[Symbol.for("engine.onInit")] = async (vitest) => {
    follow(vitest, report);
    if (!isNamed && canStart) await startReporters(vitest, await import(pathToFileURL(builtIn)));
  };
}

async function startReporters(vitest, { ReportersMap }) {
  const configured = [vitest.server.config.test?.reporters ?? []].flat();
  for (const entry of configured.length ? configured : ["default"]) {
    let [reporter, options = {}] = [entry].flat();
    if (typeof reporter === "string") {
      const id = reporter === "html" ? "@vitest/ui/reporter" : reporter;
      const Reporter = ReportersMap[id] ?? (await vitest.runner.executeId(id)).default;
      reporter = new Reporter(options);
    }
    vitest.reporters.push(reporter);
    await reporter.onInit?.(vitest);
  }
}

module.exports = async (folder) => {
  const report = Report.claim("vitest");
  if (["bench", "init", "list"].includes(process.argv[2])) return;
  const file = mainFile(folder);
  if (!file) return followAsReporter(folder, report);
  const exported = Object.values(await import(pathToFileURL(file)));
  const Vitest = exported.find((value) => value?.prototype?.runFiles);
  wrap(Vitest.prototype, "start", function (proceed) {
    follow(this, report);
    return proceed();
  });
};
