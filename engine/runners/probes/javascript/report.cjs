// The recording of one run, in the form that records.py reads.
"use strict";
// Taken now, since tests may replace them.
const { ftruncateSync, mkdirSync, openSync, writeFileSync, writeSync } = require("fs");
const { join, relative } = require("path");
const { inspect } = require("util");
const { stringify } = JSON;
const CWD = process.cwd();
const ONLY = process.env.ENGINE_ONLY?.split("\n");

// Of each end of a long text. The engine shows far less, and needs the rest to recognise secrets.
const HELD = 32000;
const PRELOAD = / ?--require=("[^"]*|\S*)\/engine-preload\.cjs"?/g;
const FAILED = ["failed", "stray", "unloaded"];
const CUT_OFF = "started, and its report is incomplete: the process ended before the tests did";

const ends = (text) => (text.length <= 2 * HELD ? text : text.slice(0, HELD) + text.slice(-HELD));
const fileName = (file) => (file ? relative(CWD, file) : "");

// Returns the text of anything that was thrown.
function explain(error) {
  if (typeof error === "string") return error;
  const { message, stack } = error ?? {};
  if (typeof stack !== "string") return String(message ?? inspect(error));
  return stack.includes(message ?? "") ? stack : `${message}\n${stack}`;
}

function compared(expected, actual) {
  return `expected: ${inspect(expected, { depth: 5 })}\nactual: ${inspect(actual, { depth: 5 })}`;
}

// An entry has an absolute `file`, `titles`, a `status` and a `detail`, and can change until the
// process ends. Two statuses are for what is no test: "unloaded", and "stray" for any other error.
class Report {
  // Returns null within another run: a runner that tests start is their subject, and no evidence.
  static claim(runner) {
    const runs = process.env.ENGINE_EVIDENCE;
    if (!runs) return null;
    delete process.env.ENGINE_EVIDENCE;
    const options = (process.env.NODE_OPTIONS ?? "").replace(PRELOAD, "");
    if (options) process.env.NODE_OPTIONS = options;
    else delete process.env.NODE_OPTIONS;
    return new Report(runner, runs);
  }

  constructor(runner, runs) {
    this.runner = runner;
    this.runs = runs;
    this.entries = [];
    this.isComplete = false;
    this.problem = null;
    this.beforeSave = () => {};
  }

  // From here on a report is due. `--version` and its like never get this far.
  begin() {
    if (this.descriptor) return;
    const folder = (this.folder = nextFolder(this.runs));
    writeFileSync(join(folder, "runner"), `${this.runner}\n${CWD}\n`);
    this.descriptor = openSync(join(folder, "report"), "w");
    process.on("uncaughtExceptionMonitor", (error) => {
      const isFatal = process.listenerCount("uncaughtException") === 0;
      if (isFatal || this.isComplete) this.uncaught = explain(error);
    });
    process.prependListener("exit", (code) => {
      if (code && this.uncaught) this.onCrash(this.uncaught);
      this.save();
    });
    if (process.env.ENGINE_ALLOW_FAILURES) this.exitWithZeroForFailedTests();
  }

  // The report says which tests failed, and the check's next command gets to run.
  exitWithZeroForFailedTests() {
    const isExplained = () =>
      this.isComplete &&
      !this.problem &&
      this.entries.some(({ status }) => FAILED.includes(status));
    const { reallyExit } = process;
    process.reallyExit = (code) => reallyExit.call(process, isExplained() ? 0 : code);
    wrap(process, "emit", (proceed, event) => {
      const result = proceed();
      if (event === "exit" && isExplained()) process.exitCode = 0;
      return result;
    });
  }

  // Takes the files that ENGINE_ONLY does not name out of the list.
  select(files, pathOf, { isIsolated }) {
    writeFileSync(join(this.folder, "selects"), "");
    if (isIsolated) writeFileSync(join(this.folder, "isolated"), "");
    if (ONLY) files.splice(0, Infinity, ...files.filter((file) => ONLY.includes(pathOf(file))));
  }

  onCrash(detail) {
    this.add({ status: "stray", detail });
  }

  add(entry) {
    this.entries.push(entry);
    return entry;
  }

  save() {
    this.beforeSave();
    const end = this.problem ?? (this.isComplete ? null : `${this.runner} ${CUT_OFF}`);
    const lines = [...this.records(), { end }].map((record) => stringify(record) + "\n");
    try {
      ftruncateSync(this.descriptor);
      writeSync(this.descriptor, lines.join(""), 0);
    } catch {
      // The tests have broken `fs`. The engine will find the report incomplete.
    }
  }

  *records() {
    const files = new Map();
    for (const { file, project, titles = [], status, detail = "" } of this.entries) {
      const path = fileName(file);
      const names = project ? [`(${project})`, ...titles] : titles;
      const id = [path, names.join(" > ")].filter(Boolean).join("::") || this.runner;
      yield { id: id.split(CWD).join(".").slice(0, HELD), status, detail: ends(detail) };
      const whole = project ? `${path}::(${project})` : path;
      if (path) files.set(whole, statusOfFile(files.get(whole), status));
    }
    for (const [id, status] of files) yield { id, status, suite: true };
  }
}

// A file passes if it loads and any of its tests runs.
function statusOfFile(soFar, status) {
  if (status === "unloaded" || soFar === "failed") return "failed";
  return status === "passed" || status === "failed" ? "passed" : (soFar ?? "skipped");
}

function nextFolder(runs) {
  for (let number = 1; ; number++) {
    try {
      mkdirSync(join(runs, String(number)));
      return join(runs, String(number));
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
  }
}

// Replaces a method, if this version has it. `around` gets a function that calls the old one.
function wrap(owner, name, around) {
  const original = owner[name];
  if (!original) return;
  owner[name] = function (...args) {
    return around.call(this, () => original.apply(this, args), ...args);
  };
}

module.exports = { Report, compared, explain, wrap };
