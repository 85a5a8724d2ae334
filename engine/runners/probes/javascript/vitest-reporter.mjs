// Hands Vitest's main object to vitest.cjs.
export default class {
  onInit(vitest) {
    process.emit("engine:vitest", vitest);
  }
}
