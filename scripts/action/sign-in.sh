#!/bin/bash
# Read by the scripts that call gh. git then signs in through gh, and asks no helper of the runner's.
export GH_TOKEN GH_ENTERPRISE_TOKEN=$GH_TOKEN GH_HOST=${GITHUB_SERVER_URL#*://} GH_REPO=$GITHUB_REPOSITORY
settings=${GIT_CONFIG_COUNT:-0}
export "GIT_CONFIG_KEY_$settings=credential.helper" "GIT_CONFIG_VALUE_$settings=" GIT_CONFIG_COUNT=$((settings + 1))
