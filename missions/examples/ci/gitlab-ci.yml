# .gitlab-ci.yml. Under Settings > CI/CD > Variables, set your models' keys, and:
#   ENGINE_SOURCE  where pip finds the engine, such as git+https://HOST/mission-engine@REF
#   GITLAB_TOKEN   a project access token with the scopes api and write_repository
# To fix an issue, or to go on with a run, start a pipeline and fill in its inputs.
spec:
  inputs:
    issue:
      description: The number of an issue to fix
      default: ""
      regex: ^[0-9]*$
    resume-job:
      description: The number of a job whose run is to go on
      default: ""
      regex: ^[0-9]*$
    approve:
      description: A task to approve first
      default: ""
---
variables:
  ISSUE: $[[ inputs.issue ]]
  RESUME_JOB: $[[ inputs.resume-job ]]
  APPROVE:
    value: $[[ inputs.approve ]]
    expand: false

.engine:
  image: python:3.13-trixie
  # A job that times out keeps no artifact. So the engine is stopped first, and can be resumed.
  timeout: 1h
  variables:
    ENGINE_TIME: 50m
    GIT_DEPTH: "0"
    GITLAB_HOST: $CI_SERVER_URL
  dependencies: []
  before_script:
    - apt-get update -qq && apt-get install -y -qq bubblewrap glab jq
    - pip install --quiet "$ENGINE_SOURCE"
  artifacts:
    when: always
    paths: [engine-run]
    reports:
      junit: engine-run/junit.xml

.functions: &functions |
  in_time() { timeout --foreground --preserve-status "$ENGINE_TIME" "$@"; }
  fetch_run() {
    glab api "projects/$CI_PROJECT_ID/jobs/$1/artifacts" >run.zip
    python -I -m zipfile --extract run.zip "$2" && rm run.zip
  }
  open_merge_request() {
    # With a user in the address, the runner does not put in the job's own token, which cannot push.
    git config remote.origin.pushurl "${CI_PROJECT_URL%%://*}://engine@${CI_PROJECT_URL#*://}.git"
    git config --replace-all credential.helper ""
    git config --add credential.helper '!f() { echo "password=$GITLAB_TOKEN"; }; f'
    engine pr engine-run --repo . ${CI_COMMIT_BRANCH:+"--base=$CI_COMMIT_BRANCH"} ${ISSUE:+"--closes=$ISSUE"}
  }

fix-issue:
  extends: .engine
  rules:
    - if: $ISSUE && $RESUME_JOB == ""
  script:
    - *functions
    - found=$(glab api "projects/$CI_PROJECT_ID/issues/$ISSUE")
    - issue=$(printf %s "$found" | jq -r '"\(.title)\n\n\(.description // "")"[:30000]')
    - in_time engine run .gitlab/fix-bug.yaml --out engine-run --input "issue=$issue"
    - open_merge_request

resume:
  extends: .engine
  rules:
    - if: $RESUME_JOB
  script:
    - *functions
    - fetch_run "$RESUME_JOB" .
    - if [ -n "$APPROVE" ]; then engine approve -- engine-run "$APPROVE"; fi
    - in_time engine resume engine-run --repo .
    - open_merge_request

review:
  extends: .engine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - *functions
    - git fetch --quiet origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - in_time engine review .gitlab/review.yaml --base "$(git rev-parse FETCH_HEAD)" --out engine-run
  after_script:
    - |
      if [ -f engine-run/summary.md ]; then
        glab api "projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes" --silent \
          --raw-field "body=$(cat engine-run/summary.md)"
      fi

.revise:
  extends: .engine
  resource_group: revise-$CI_MERGE_REQUEST_IID
  script:
    - *functions
    - |
      # `engine pr` wrote its job into the description. That job's artifact is the run to revise.
      job=$(glab api "projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID" |
        jq -er '.description | capture("(^|\n)<!-- engine: begin, job (?<id>[0-9]+) -->").id')
      parent=$(mktemp -d)
      fetch_run "$job" "$parent"
      unasked=0
      if [ "${CI_JOB_MANUAL:-}" != true ]; then
        before=$(cat "$parent/engine-run/unasked" 2>/dev/null || echo 0)
        if [[ $before != [012] ]]; then
          echo "Three revisions in a row were asked for by no person. Start the job revise to go on."
          exit 0
        fi
        unasked=$((before + 1))
      fi
    - in_time engine revise "$parent/engine-run" --pr --repo . --out engine-run
    - echo "$unasked" >engine-run/unasked
    - open_merge_request

# A review starts no pipeline on GitLab. So start this job, in the merge request, once you have reviewed it.
revise:
  extends: .revise
  needs: []
  rules:
    - if: $CI_MERGE_REQUEST_SOURCE_BRANCH_NAME =~ /^engine\//
      when: manual
      allow_failure: true

revise-after-failure:
  extends: .revise
  stage: .post
  rules:
    - if: $CI_MERGE_REQUEST_SOURCE_BRANCH_NAME =~ /^engine\//
      when: on_failure
