// Hands Vitest's main object to vitest.cjs.
export default class {
  onInit(vitest) {
    return process[Symbol.for("engine.onInit")](vitest);
  }
}
