#!/bin/bash
# Becomes the engine, so that the step has its exit code and a cancelled job can be resumed.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/python.sh"

engine=$SCRATCH/venv/bin/engine
folder=$SCRATCH/run

skip() {
    echo "::notice::$1"
    touch "$SCRATCH/skipped"
    exit 0
}

case $COMMAND in
run)
    arguments=(--out "$folder")
    if [ -f "$SCRATCH/issue" ]; then
        arguments+=(--input "issue=$(<"$SCRATCH/issue")")
    fi
    subject=$MISSION
    ;;
review)
    arguments=(--out "$folder")
    if [ -n "${GITHUB_BASE_REF:-}" ]; then
        arguments+=(--base "origin/$GITHUB_BASE_REF")
    fi
    subject=$MISSION
    ;;
resume)
    # If the engine refuses to go on, the earlier ending must not be taken for this one.
    rm -f "$folder"/{result.json,summary.md,junit.xml}
    while IFS= read -r task; do
        [ -z "$task" ] || "$engine" approve -- "$folder" "$task" >/dev/null
    done <<<"$APPROVE"
    arguments=(--repo .)
    subject=$folder
    ;;
revise)
    [ -d "$SCRATCH/parent" ] || skip "There is nothing to revise."
    unasked=0
    case $GITHUB_EVENT_NAME in
    workflow_run | check_run | check_suite | status)
        before=$(cat "$SCRATCH/parent/unasked" 2>/dev/null || echo 0)
        [[ $before = [012] ]] ||
            skip "Three revisions in a row were asked for by no person. Review the pull request to go on."
        unasked=$((before + 1))
        ;;
    esac
    echo "$unasked" >"$SCRATCH/unasked"
    GH_TOKEN=$REVISE_TOKEN
    source "$(dirname "$0")/sign-in.sh"
    arguments=(--pr --repo . --out "$folder")
    subject=$SCRATCH/parent
    ;;
*)
    echo "::error::The input 'command' must be run, review, resume or revise."
    exit 2
    ;;
esac

while IFS= read -r argument; do
    [ -z "$argument" ] || arguments+=("$argument")
done <<<"$ARGS"
echo "engine $COMMAND" # by this, `engine revise --pr` knows to leave the log alone
exec "$engine" "$COMMAND" "${arguments[@]}" -- "$subject"
