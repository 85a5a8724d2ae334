# .github/workflows/review.yml: the gate alone, on each pull request.
name: Review
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  review:
    # Neither a fork's pull request nor a run that Dependabot starts gets these secrets.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }} # so that findings land on their lines
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/mission-engine@REF
        with:
          command: review
          mission: .github/review.yaml
          comment: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
