# A real sandbox, real git and real tests, with no key. The `script` backend stands in for a
# model: each role replays the turns in its file. To use a model: --model PROVIDER/MODEL
goal: Make slugify keep the base letter of accented characters.
criteria:
  - Every accent is handled, not only those in the tests.
require: [fail_to_pass, judged, confirmed]
repo: project
checks:
  - {name: tests, run: python3 -m unittest}
tests: {waivers: judges}
roles:
  worker: {backend: script, script: turns/worker.yaml}
  validator: {backend: script, script: turns/validator.yaml}
  confirmer: {backend: script, script: turns/confirmer.yaml}
