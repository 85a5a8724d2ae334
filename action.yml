name: engine
description: Runs a mission, reviews a pull request, or resumes or revises a run. See docs/ci.md.

inputs:
  command:
    description: run, review, resume or revise.
    default: run
  mission:
    description: The mission file, for run and review.
    default: mission.yaml
  args:
    description: More arguments for the command, one a line. No shell reads them.
    default: ""
  issue:
    description: An issue's number. Its text is the mission's input `issue`, and the pull request closes it.
    default: ""
  run-id:
    description: For resume, the workflow run that has the artifact.
    default: ""
  approve:
    description: For resume, the tasks to approve, one a line.
    default: ""
  branch:
    description: For revise, the pull request's branch.
    default: ${{ github.event.pull_request.head.ref || github.event.workflow_run.head_branch }}
  pull-request:
    description: With true, a run that passed is pushed, and its pull request is opened or updated.
    default: "false"
  comment:
    description: With true, the summary is posted on the issue or the reviewed pull request.
    default: "false"
  artifact:
    description: The name of the artifact that holds the run's folder.
    default: engine-run
  extras:
    description: Extras to install with the engine, such as otel.
    default: ""
  github-token:
    description: For gh and git push. The step that runs the engine gets it only for revise.
    default: ${{ github.token }}

outputs:
  status:
    description: The run's status, `error` if it left no result, or `skipped` if no revision was due.
    value: ${{ steps.result.outputs.status }}
  branch:
    description: The branch that was delivered, if any.
    value: ${{ steps.result.outputs.branch }}
  folder:
    description: The run's folder.
    value: ${{ steps.install.outputs.folder }}
  pull-request:
    description: The address of the pull request that was opened or updated.
    value: ${{ steps.pull-request.outputs.url }}

# Every value travels in a variable. None is ever written into a script.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      name: Install the engine
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/install.sh"

    - name: Read the issue
      if: inputs.issue != '' && inputs.command == 'run'
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        ISSUE: ${{ inputs.issue }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" read-issue

    - name: Fetch the run
      if: inputs.command == 'resume'
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.install.outputs.folder }}
        run-id: ${{ inputs.run-id || github.run_id }}
        github-token: ${{ inputs.github-token }}

    - id: parent
      name: Find the run to revise
      if: inputs.command == 'revise'
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        BRANCH: ${{ inputs.branch }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" find-parent

    - name: Fetch the run to revise
      if: steps.parent.outputs.run-id != ''
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.install.outputs.scratch }}/parent
        run-id: ${{ steps.parent.outputs.run-id }}
        github-token: ${{ inputs.github-token }}

    - name: Run the engine
      shell: bash
      env:
        REVISE_TOKEN: ${{ inputs.command == 'revise' && inputs.github-token || '' }}
        PYTHON: ${{ steps.python.outputs.python-path }}
        COMMAND: ${{ inputs.command }}
        MISSION: ${{ inputs.mission }}
        ARGS: ${{ inputs.args }}
        APPROVE: ${{ inputs.approve }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/run.sh"

    - id: result
      name: Read the result
      if: always()
      shell: bash
      env:
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/result.sh"

    - name: Keep the run
      if: always() && steps.install.outputs.folder != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.install.outputs.folder }}
        if-no-files-found: ignore
        overwrite: true

    - id: pull-request
      name: Open or update the pull request
      if: inputs.pull-request == 'true' && steps.result.outputs.branch != ''
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        GH_TOKEN: ${{ inputs.github-token }}
        ISSUE: ${{ inputs.issue }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" open-pull-request

    - name: Post the summary
      if: always() && inputs.comment == 'true' && steps.result.outputs.status != 'error' && steps.result.outputs.status != 'skipped'
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        ISSUE: ${{ inputs.issue || steps.parent.outputs.number || github.event.pull_request.number }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" comment
