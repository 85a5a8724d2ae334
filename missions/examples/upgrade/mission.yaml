# Fan out an upgrade: a task for each package, side by side, and then one that needs them all.
goal: Move every package from clock.now() to clock.utc_now(), and remove the old function.
repo: project # leave this out in your own repository
checks:
  - {name: tests, run: python3 -m unittest}
require: [checked, judged] # a refactoring need not turn a failing test into a passing one
tests: {waivers: judges}
tasks:
  - id: move
    for_each: {run: "dirname */__init__.py"}
    prompt: Make the package ${{ item }} use clock.utc_now() in place of clock.now().
    paths: ${{ item }}/** # so no two tasks can conflict
    checks:
      - {name: moved, run: "! grep -rF 'clock.now(' ${{ item }}"}
  - id: remove
    needs: move
    prompt: Remove clock.now(), which nothing calls any more.
    paths: clock.py
    checks:
      - {name: removed, run: "! grep 'def now' clock.py"}
roles:
  worker: {model: anthropic/claude-haiku-4-5}
  validator: {model: openai/gpt-6-luna}
  confirmer: {model: anthropic/claude-sonnet-5-5}
limits: {cost: 5, parallel: 4}
