# Fix a bug, with proof: the change must bring a test that fails without the fix.
#   engine run mission.yaml --input issue='...'
goal: "Fix this bug: ${{ inputs.issue }}"
inputs:
  issue: The last page is missing when it is not full. page_count(21, 10) gives 2.
repo: project # leave this out in your own repository
checks:
  - {name: tests, run: python3 -m unittest, proof: true}
require: [fail_to_pass, judged, confirmed]
tests: {waivers: judges}
roles:
  worker: {model: anthropic/claude-sonnet-5-5}
  validator: {model: openai/gpt-6.2-sol}
  confirmer: {model: anthropic/claude-opus-5-5}
limits: {cost: 3}
