#!/bin/bash
# Turns result.json into the action's outputs.
set -euo pipefail

result=$SCRATCH/run/result.json
if [ -f "$result" ]; then
    jq -r '"status=\(.status)", "branch=\(.branch // "")"' "$result"
    # The count of revisions in a row that no person asked for travels with the run.
    [ ! -f "$SCRATCH/unasked" ] || cp "$SCRATCH/unasked" "$SCRATCH/run/"
elif [ -f "$SCRATCH/skipped" ]; then
    echo status=skipped
else
    echo status=error
fi >>"$GITHUB_OUTPUT"
