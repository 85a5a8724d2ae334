# .github/workflows/fix-issue.yml: label an issue `engine`, and get a pull request.
# Only people with triage rights can set a label, so a stranger cannot start a run.
name: Fix an issue
on:
  issues:
    types: [labeled]
permissions:
  contents: write
  issues: write
  pull-requests: write
jobs:
  fix:
    if: github.event.label.name == 'engine'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Set up the project here, and install the agent CLI if the mission has one.
      - uses: OWNER/mission-engine@REF
        with:
          mission: .github/fix-bug.yaml
          issue: ${{ github.event.issue.number }}
          pull-request: true
          comment: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
