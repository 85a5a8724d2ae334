# Review a pull request: the gate alone, with no worker. Commit this file to your main branch.
# It is read from there, so a pull request cannot rewrite its own review.
#   engine review mission.yaml --base main
goal: The change is correct, has tests for what it adds, and breaks no caller.
checks:
  - {name: tests, run: python3 -m unittest}
tests: {waivers: judges}
protect: [LICENSE]
roles:
  validator: # each must pass
    - name: correctness
      model: openai/gpt-6.2-sol
      instructions: Look for inputs that give a wrong result, and run them.
    - name: security
      model: anthropic/claude-sonnet-5-5
      instructions: Judge only how the change treats input that it cannot trust.
  confirmer: {model: anthropic/claude-opus-5-5}
limits: {cost: 2}
