# Temporal's development server, and rclone, which serves a folder as S3.
micromamba create -q -y -p "$PWD/env" -c conda-forge temporalio-cli=1.7.0 rclone=1.73.3
