#!/bin/sh
# Stands first on PATH under the names of test runners. It asks a test run to name each test,
# keeps a record under $ENGINE_EVIDENCE, and passes every other use straight through.
# This is the common half. shims.py appends each runner's part, and then a call of the real program.
name=${0##*/}
here=${0%/*}
probes=${here%/*}

# Looking only past this folder keeps two sets of shims from calling each other.
rest=:$PATH:
rest=${rest##*":$here:"}
real=
# A version manager with no version of its own calls the first on PATH, in the same process.
case ${ENGINE_SHIMS_TRIED-} in "$$ $name:"*) tried=$ENGINE_SHIMS_TRIED ;; *) tried="$$ $name:" ;; esac
while [ -n "$rest" ] && [ -z "$real" ]; do
    folder=${rest%%:*}
    rest=${rest#*:}
    case $tried in *":$folder:"*) continue ;; esac
    if [ -f "$folder/$name" ] && [ -x "$folder/$name" ]; then real=$folder/$name; fi
done
if [ -z "$real" ]; then
    echo "$name: not found" >&2
    exit 127
fi
case $folder in */shims | */shims/) export ENGINE_SHIMS_TRIED="$tried$folder:" ;; esac
[ -n "${ENGINE_EVIDENCE-}" ] || exec "$real" "$@"

# Makes the folder $run. A runner that these tests start is their subject, and not more evidence.
begin() {
    number=1
    until mkdir "$ENGINE_EVIDENCE/$number" 2>/dev/null; do
        [ -e "$ENGINE_EVIDENCE/$number" ] || { echo "cannot record the tests" >&2; exit 125; }
        number=$((number + 1))
    done
    run=$ENGINE_EVIDENCE/$number
    { echo "$1"; pwd -P; } >"$run/runner"
    unset ENGINE_EVIDENCE
    on_any_begin
}

# Runs a command with its output copied to the record, and exits as it did.
record() {
    { "$@"; echo $? >"$run/status"; } | tee "$run/report"
    read -r status <"$run/status"
    exit "${status:-125}"
}

# Like `record`. But if the check allows failures, and the output has a line that matches the first
# argument, it exits with 0: the report says which tests failed, and the check's next command runs.
record_allowing_failures() {
    sign_of_failure=$1
    shift
    (record "$@") && exit
    status=$?
    [ -n "${ENGINE_ALLOW_FAILURES-}" ] && grep -qE "$sign_of_failure" "$run/report" && exit 0
    exit "$status"
}

# Notes a test run that will leave no record, so that the user is warned of it.
note_unread() { echo "$1" >>"$ENGINE_EVIDENCE/unread"; }

merged() { "$@" 2>&1; }

# Sets $command to the first word that is neither an option nor an option's value.
find_command() {
    command=
    while [ $# -gt 0 ]; do
        case $1 in
            -C | -Z | --config | --color) [ $# -eq 1 ] || shift ;;
            -* | +*) ;;
            *) command=$1; return ;;
        esac
        shift
    done
}
