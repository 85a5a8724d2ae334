# .gitlab-ci.yml. Under Settings > CI/CD > Variables, set your models' keys, and:
#   ENGINE_SOURCE  where pip finds the engine, such as git+https://HOST/mission-engine@REF
#   GITLAB_TOKEN   a project access token with the scopes api and write_repository
# Run a pipeline with ISSUE=12 to fix that issue. RESUME_JOB=345 goes on with that job's run,
# and APPROVE=TASK approves a task first.

.engine:
  image: python:3.13-trixie
  variables:
    GIT_DEPTH: "0"
    GITLAB_HOST: $CI_SERVER_URL
  before_script:
    - apt-get update -qq && apt-get install -y -qq bubblewrap glab jq
    - pip install --quiet "$ENGINE_SOURCE"
  artifacts:
    when: always
    paths: [engine-run]
    reports:
      junit: engine-run/junit.xml

.open-merge-request: &open-merge-request |
  branch=$(jq -er .branch engine-run/result.json)
  if git diff-tree -r --quiet "$(jq -r .base engine-run/result.json)" "$branch"; then
    echo "Nothing changed, so there is no merge request."
    exit 0
  fi
  title=$(jq -rn 'input.goal | split("\n")[0][:120]' engine-run/events.jsonl)
  helper='!f() { echo username=engine; echo "password=$GITLAB_TOKEN"; }; f'
  git -c credential.helper= -c "credential.helper=$helper" push "$CI_PROJECT_URL.git" "$branch"
  glab api "projects/$CI_PROJECT_ID/merge_requests" --silent --raw-field "title=$title" \
    --raw-field "source_branch=$branch" --raw-field "target_branch=$CI_COMMIT_BRANCH" \
    --raw-field "description=$(cat engine-run/summary.md; printf '\n%s' "${ISSUE:+Closes #$ISSUE}")"

fix-issue:
  extends: .engine
  rules:
    - if: $ISSUE =~ /^[0-9]+$/ && $RESUME_JOB == null
  script:
    - found=$(glab api "projects/$CI_PROJECT_ID/issues/$ISSUE")
    - issue=$(printf %s "$found" | jq -r '"\(.title)\n\n\(.description // "")"[:30000]')
    - engine run .gitlab/fix-bug.yaml --out engine-run --input "issue=$issue"
    - *open-merge-request

resume:
  extends: .engine
  rules:
    - if: $RESUME_JOB =~ /^[0-9]+$/
  script:
    - glab api "projects/$CI_PROJECT_ID/jobs/$RESUME_JOB/artifacts" >run.zip
    - python -I -m zipfile --extract run.zip . && rm run.zip
    - if [ -n "$APPROVE" ]; then engine approve -- engine-run "$APPROVE"; fi
    - engine resume engine-run --repo .
    - *open-merge-request

review:
  extends: .engine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - git fetch --quiet origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - engine review .gitlab/review.yaml --base "$(git rev-parse FETCH_HEAD)" --out engine-run
  after_script:
    - |
      if [ -f engine-run/summary.md ]; then
        glab api "projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes" --silent \
          --raw-field "body=$(cat engine-run/summary.md)"
      fi
