#!/bin/bash
# Turns result.json into the action's outputs.
set -euo pipefail

result=$SCRATCH/run/result.json
if [ -f "$result" ]; then
    jq -r '"status=\(.status)", "branch=\(.branch // "")"' "$result"
else
    echo status=error
fi >>"$GITHUB_OUTPUT"
