name: engine
description: Runs a mission, reviews a pull request, or resumes a run. See docs/ci.md.

inputs:
  command:
    description: run, review or resume.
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
  pull-request:
    description: With true, a run that passed is pushed and becomes a pull request.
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
    description: For gh and git push. The step that runs the engine does not get it.
    default: ${{ github.token }}

outputs:
  status:
    description: The run's status, or `error` if it left no result.
    value: ${{ steps.result.outputs.status }}
  branch:
    description: The branch that was delivered, if any.
    value: ${{ steps.result.outputs.branch }}
  folder:
    description: The run's folder.
    value: ${{ steps.install.outputs.folder }}
  pull-request:
    description: The address of the pull request that was opened.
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

    - name: Run the engine
      shell: bash
      env:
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
      name: Open a pull request
      if: inputs.pull-request == 'true' && steps.result.outputs.branch != ''
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        ISSUE: ${{ inputs.issue }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" open-pull-request

    - name: Post the summary
      if: always() && inputs.comment == 'true' && steps.result.outputs.status != 'error'
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        ISSUE: ${{ inputs.issue || github.event.pull_request.number }}
        SCRATCH: ${{ steps.install.outputs.scratch }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action/github.sh" comment
