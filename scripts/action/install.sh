#!/bin/bash
# Installs the engine in a folder of its own, so the job's PATH and Python stay as they are.
set -euo pipefail

scratch=$(mktemp -d "$RUNNER_TEMP/engine.XXXXXX")
printf 'scratch=%s\nfolder=%s\n' "$scratch" "$scratch/run" >>"$GITHUB_OUTPUT"

"$PYTHON" -I -m venv --without-pip "$scratch/venv"
"$PYTHON" -I -m pip --python "$scratch/venv/bin/python" install --quiet --no-compile \
    --disable-pip-version-check --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
    "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

# GitHub's own machines are thrown away after the job. A runner of yours is yours to set up.
[ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] || exit 0
if ! command -v bwrap >/dev/null; then
    sudo apt-get update -qq
    sudo apt-get install -y -qq bubblewrap >/dev/null
fi
if [ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
    echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
        sudo apparmor_parser --replace ||
        echo "::warning::AppArmor bars bubblewrap here, so the sandbox will be the weaker Landlock."
fi
