# Any program can be a validator: it reads one JSON object, and prints a verdict.
# It is taken from the base, so a worker cannot rewrite its own judge.
goal: Add a function `initials(name)` to names.py, so that "Ada King" gives "AK".
repo: project # leave this out in your own repository
checks:
  - name: example
    run: python3 -c 'import names; assert names.initials("Ada King") == "AK"'
require: [fail_to_pass, judged]
tests: {waivers: approve} # this judge does not rule on changed tests, so you do
roles:
  worker: {model: anthropic/claude-sonnet-5-5}
  validator: {backend: command, command: python3 house_rules.py, name: house rules}
  confirmer: none
limits: {cost: 1}
