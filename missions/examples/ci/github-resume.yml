# .github/workflows/resume.yml: go on with a run that paused, was cancelled or ran out of money.
name: Resume a run
on:
  workflow_dispatch:
    inputs:
      run-id:
        description: The workflow run that has the artifact
        required: true
      approve:
        description: A task to approve
      cost:
        description: The limit for the whole run, in USD
        default: "10"
permissions:
  actions: read
  contents: write
  pull-requests: write
jobs:
  resume:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the run's base may no longer be the tip
          persist-credentials: false
      - uses: OWNER/mission-engine@REF
        with:
          command: resume
          run-id: ${{ inputs.run-id }}
          approve: ${{ inputs.approve }}
          args: --limit=cost=${{ inputs.cost }}
          pull-request: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
