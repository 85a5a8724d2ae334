# Gradle, and a Maven newer than Debian's. They use the system's Java.
micromamba create -q -y -p "$PWD/env" --no-deps -c conda-forge gradle=9.3.1 maven=3.9.16
