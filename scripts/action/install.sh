#!/bin/bash
# Installs the engine in a folder of its own, so the job's PATH and Python stay as they are.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/python.sh"

scratch=$(mktemp -d "$RUNNER_TEMP/engine.XXXXXX")
printf 'scratch=%s\nfolder=%s\n' "$scratch" "$scratch/run" >>"$GITHUB_OUTPUT"

"$PYTHON" -I -m venv --without-pip "$scratch/venv"
"$PYTHON" -I -m pip --python "$scratch/venv/bin/python" install --quiet --no-compile \
    --disable-pip-version-check --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
    "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

# GitHub's own machines are thrown away after the job. A runner of yours is yours to set up.
[ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] || exit 0

# A job in a container is root, and has no sudo.
as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if ! command -v bwrap >/dev/null; then
    { as_root apt-get update -qq && as_root apt-get install -y -qq bubblewrap >/dev/null; } ||
        echo "::warning::Bubblewrap could not be installed, so the sandbox will be the weaker Landlock."
fi
if [ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
    echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
        as_root apparmor_parser --replace ||
        echo "::warning::AppArmor bars bubblewrap here, so the sandbox will be the weaker Landlock."
fi
