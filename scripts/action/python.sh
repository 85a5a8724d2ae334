#!/bin/bash
# Read by the scripts that start $PYTHON. A build from setup-python looks for its library under
# /opt/hostedtoolcache, which is not where it lies in a container or on a runner of your own.
libraries=${PYTHON%/bin/*}/lib
if [[ $libraries != /opt/hostedtoolcache/* ]] && compgen -G "$libraries/libpython3*.so*" >/dev/null; then
    # Last, because checks inherit the variable, and the project's own Python must win.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries
fi
