// node sandcastle.mjs PACKAGE AGENT CHECK FOLDER...
// Sandcastle runs no check by itself. So this runs one after the agent, and exits as it did.
const [installed, script, check, ...folders] = process.argv.slice(2);
const { createSandbox } = await import(`${installed}/dist/index.js`);
const { bwrap } = await import(`${installed}/dist/sandboxes/bwrap.js`);

const agent = {
  name: "stub",
  env: {},
  captureSessions: false,
  buildPrintCommand: () => ({ command: script }),
  parseStreamLine: () => [],
};
const mounts = folders.map((path) => ({ hostPath: path, sandboxPath: path, readonly: true }));
const sandbox = await createSandbox({ branch: "delivered", sandbox: bwrap({ mounts }) });
await sandbox.run({ agent, prompt: "Make add add." });
const { exitCode, stdout, stderr } = await sandbox.exec(check);
await sandbox.close();
console.log(stdout, stderr);
process.exitCode = exitCode;
