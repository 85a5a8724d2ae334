#!/bin/bash
# Becomes the engine, so that the step has its exit code and a cancelled job can be resumed.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/python.sh"

engine=$SCRATCH/venv/bin/engine
folder=$SCRATCH/run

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
*)
    echo "::error::The input 'command' must be run, review or resume."
    exit 2
    ;;
esac

while IFS= read -r argument; do
    [ -z "$argument" ] || arguments+=("$argument")
done <<<"$ARGS"
exec "$engine" "$COMMAND" "${arguments[@]}" -- "$subject"
