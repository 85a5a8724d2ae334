# .github/workflows/revise.yml: revise the engine's pull request after a review, or a failed workflow.
# It stops after three revisions in a row that no person asked for.
name: Revise a pull request
on:
  pull_request_review:
    types: [submitted]
  workflow_run:
    workflows: [CI] # the names of your own
    types: [completed]
permissions:
  actions: read
  checks: read
  contents: write
  pull-requests: write
  statuses: read
jobs:
  revise:
    if: >-
      (github.event_name == 'pull_request_review' && github.event.review.state != 'approved'
      && github.event.pull_request.head.repo.full_name == github.repository)
      || (github.event.workflow_run.conclusion == 'failure'
      && github.event.workflow_run.head_repository.full_name == github.repository)
    concurrency: revise-${{ github.event.pull_request.head.ref || github.event.workflow_run.head_branch }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.repository.default_branch }} # so that no worker's file is checked out
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/mission-engine@REF
        with:
          command: revise
          pull-request: true
          comment: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
