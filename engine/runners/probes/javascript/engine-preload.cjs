// Node loads this before each program of a check. When a test runner loads, its probe joins it.
// A probe only listens, so the runner keeps its own options, reporters and output.
"use strict";
const Module = require("module");

// By the file whose loading starts them. A probe gets that module, and may replace its exports.
const ON_LOAD = [
  [/\/node_modules\/mocha\/lib\/mocha\.c?js$/, "./mocha.cjs"],
  [/\/node_modules\/tape\/lib\/results\.js$/, "./tape.cjs"],
  [/\/node_modules\/@jest\/core\/build\/(index|jest)\.js$/, "./jest.cjs"],
];
// The loading of an ES module cannot be seen, so these go by the program. A probe gets its package.
const ON_START = [
  [/^(.*\/node_modules\/ava)\/(entrypoints\/)?cli\.m?js$/, "./ava.cjs"],
  [/^(.*\/vitest)\/vitest\.mjs$/, "./vitest.cjs"],
];

function program() {
  try {
    return require("fs").realpathSync(process.argv[1]);
  } catch (error) {
    return "";
  }
}

function watch() {
  const load = Module.prototype.load;
  Module.prototype.load = function (file) {
    const result = load.apply(this, arguments);
    for (const [pattern, probe] of ON_LOAD) {
      if (pattern.test(file)) require(probe)(this);
    }
    return result;
  };
  const started = program();
  for (const [pattern, probe] of ON_START) {
    const found = pattern.exec(started);
    if (found) require(probe)(found[1]);
  }
}

// This file has to parse in any Node. The probes need 14.
const isRecent = parseInt(process.versions.node, 10) >= 14;
if (isRecent && process.env.ENGINE_EVIDENCE && require("worker_threads").isMainThread) watch();
