#!/bin/bash
# The steps that talk to GitHub. They run outside the sandbox, and never beside a model.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/sign-in.sh"

folder=$SCRATCH/run
api=repos/$GITHUB_REPOSITORY

if [[ ! ${ISSUE:-} =~ ^[0-9]*$ ]] || [[ $1 = comment && -z $ISSUE ]]; then
    echo "::error::The input 'issue' must be the number of an issue."
    exit 2
fi

case $1 in
read-issue)
    # One argument holds at most 128 KiB, and a character takes up to four bytes.
    gh api "$api/issues/$ISSUE" --jq '"\(.title)\n\n\(.body // "")"[:30000]' >"$SCRATCH/issue"
    ;;
find-parent)
    if [ -z "$BRANCH" ]; then
        echo "::error::The input 'branch' must name the pull request's branch."
        exit 2
    fi
    # Anyone may review, but only a person with write access may spend money by it.
    if [[ $GITHUB_EVENT_NAME = pull_request_review* ]]; then
        access=$(gh api "$api/collaborators/$GITHUB_ACTOR/permission" --jq .permission || true)
        [[ $access = admin || $access = write ]] || exit 0
    fi
    # `engine pr` wrote its workflow run into the body. With the owner named, no fork's is found.
    gh api "$api/pulls" --method GET --raw-field state=open \
        --raw-field "head=${GITHUB_REPOSITORY%/*}:$BRANCH" |
        jq -r '.[0] // empty | "number=\(.number)",
            (.body // "" | capture("(^|\n)<!-- engine: begin, job (?<id>[0-9]+) -->") | "run-id=\(.id)")' \
            >>"$GITHUB_OUTPUT"
    ;;
open-pull-request)
    source "$(dirname "$0")/python.sh"
    base=$(git symbolic-ref --quiet --short HEAD || echo "${GITHUB_HEAD_REF:-$GITHUB_REF_NAME}")
    url=$("$SCRATCH/venv/bin/engine" pr --repo . "--base=$base" ${ISSUE:+"--closes=$ISSUE"} -- "$folder")
    echo "url=$url" >>"$GITHUB_OUTPUT"
    echo "$url"
    ;;
comment)
    {
        cat "$folder/summary.md"
        echo
        echo "[The workflow run]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID) has that folder as an artifact."
    } >"$SCRATCH/body.md"
    gh api "$api/issues/$ISSUE/comments" --field "body=@$SCRATCH/body.md" --silent
    ;;
esac
