# The programs that the GitHub Action and the GitLab example call.
micromamba create -q -y -p "$PWD/env" -c conda-forge gh=2.102.0 glab=1.91.0 jq=1.8
