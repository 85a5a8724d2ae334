# Build from a goal: the planner writes the tasks, and nothing starts until you agree.
#   engine run mission.yaml --out run    # exits 5; read run/plan.yaml
#   engine approve run plan && engine resume run
goal: Build the program that README.md describes, with tests.
repo: project # leave this out in your own repository
protect: [README.md]
checks:
  # Yours, so it holds whatever tests the workers write.
  - name: example
    run: test "$(echo 'the cat and The hat' | python3 wordfreq.py 1)" = '2 the'
require: [fail_to_pass, judged, confirmed]
tests: {waivers: judges}
roles:
  planner: {model: anthropic/claude-opus-5-5, approve: true}
  worker: {model: anthropic/claude-sonnet-5-5}
  validator: {model: openai/gpt-6.2-sol}
  confirmer: {model: anthropic/claude-opus-5-5}
limits: {cost: 10}
