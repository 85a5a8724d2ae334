#!/bin/bash
# All that needs the GitHub token. It runs outside the sandbox, and never beside a model.
set -euo pipefail

folder=$SCRATCH/run
api=repos/$GITHUB_REPOSITORY
export GH_HOST=${GITHUB_SERVER_URL#*://} GH_ENTERPRISE_TOKEN=$GH_TOKEN

if [[ ! $ISSUE =~ ^[0-9]*$ ]] || [[ $1 = comment && -z $ISSUE ]]; then
    echo "::error::The input 'issue' must be the number of an issue."
    exit 2
fi

write_body() {
    cat "$folder/summary.md"
    echo
    echo "[The workflow run]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID) has that folder as an artifact."
} >"$SCRATCH/body.md"

case $1 in
read-issue)
    # One argument holds at most 128 KiB, and a character takes up to four bytes.
    gh api "$api/issues/$ISSUE" --jq '"\(.title)\n\n\(.body // "")"[:30000]' >"$SCRATCH/issue"
    ;;
open-pull-request)
    branch=$(jq -er 'select(.status == "passed") | .branch' "$folder/result.json")
    head=$(jq -r .head "$folder/result.json")
    if git diff-tree -r --quiet "$(jq -r .base "$folder/result.json")" "$head"; then
        echo "Nothing changed, so there is no pull request."
        exit 0
    fi
    title=$(jq -rn 'input.goal | split("\n")[0][:120]' "$folder/events.jsonl")
    base=$(git symbolic-ref --quiet --short HEAD || echo "${GITHUB_HEAD_REF:-$GITHUB_REF_NAME}")
    git -c credential.helper= -c 'credential.helper=!gh auth git-credential' \
        push --quiet --no-verify origin "$head:refs/heads/$branch"
    write_body
    [ -z "$ISSUE" ] || printf '\nCloses #%s\n' "$ISSUE" >>"$SCRATCH/body.md"
    url=$(gh api "$api/pulls" --raw-field "title=$title" --raw-field "head=$branch" \
        --raw-field "base=$base" --field "body=@$SCRATCH/body.md" --jq .html_url)
    echo "url=$url" >>"$GITHUB_OUTPUT"
    echo "Opened $url"
    ;;
comment)
    write_body
    gh api "$api/issues/$ISSUE/comments" --field "body=@$SCRATCH/body.md" --silent
    ;;
esac
