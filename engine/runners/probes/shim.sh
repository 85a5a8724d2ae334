#!/bin/sh
# Stands first on PATH under the names of test runners. It asks a test run to name each test,
# keeps a record under $ENGINE_EVIDENCE, and passes every other use straight through.
name=${0##*/}
here=${0%/*}
probes=${here%/*}

# Looking only past this folder keeps two sets of shims from calling each other.
rest=:$PATH:
rest=${rest##*":$here:"}
real=
while [ -n "$rest" ] && [ -z "$real" ]; do
    folder=${rest%%:*}
    rest=${rest#*:}
    if [ -f "$folder/$name" ] && [ -x "$folder/$name" ]; then real=$folder/$name; fi
done
if [ -z "$real" ]; then
    echo "$name: not found" >&2
    exit 127
fi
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
    PYTEST_ADDOPTS=${PYTEST_ADDOPTS%"$ENGINE_EVIDENCE_OPTION"}
}

# Runs a command with its output copied to the record, and exits as it did.
record() {
    { "$@"; echo $? >"$run/status"; } | tee "$run/report"
    read -r status <"$run/status"
    exit "${status:-125}"
}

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

cargo_test() {
    find_command "$@"
    case $command in test | t) ;; *) return ;; esac
    for word; do
        case $word in
            -h | --help | --no-run | --list | --message-format* | --format*) return ;;
        esac
    done
    begin cargo
    for word; do
        shift
        case $word in
            -q | --quiet | --no-fail-fast) ;;
            # Otherwise one failure would hide the tests of every later target.
            "$command") set -- "$@" "$word" --no-fail-fast; command=/done/ ;;
            *) set -- "$@" "$word" ;;
        esac
    done
    export CARGO_TERM_QUIET=false
    record merged "$real" "$@"
}

go_test() {
    find_command "$@"
    [ "$command" = test ] || return
    for word; do
        case $word in -c | -n | -h | -help | --help | -list | -list=* | -fuzz | -fuzz=*) return ;; esac
    done
    begin go
    GOFLAGS="$("$real" env GOFLAGS) -v"
    export GOFLAGS
    record "$real" "$@"
}

node_test() {
    case ${NODE_OPTIONS-} in *--test-reporter*) return ;; esac
    reporters=0 destinations=0 testing= previous=
    for word; do
        case $word in
            --test) testing=yes ;;
            --test-reporter | --test-reporter=*) reporters=$((reporters + 1)) ;;
            --test-reporter-destination*) destinations=$((destinations + 1)) ;;
            -h | --help | --watch) return ;;
            -*) ;;
            # Node's own options end at the script.
            *) case $previous in -r | --require | --import | --*loader | --test-*) ;; *) break ;; esac ;;
        esac
        previous=$word
    done
    [ -n "$testing" ] || return
    version=$("$real" --version)
    version=${version#v}
    [ "${version%%.*}" -ge 20 ] || return
    begin node
    [ $destinations -gt 0 ] || set -- --test-reporter-destination=stdout "$@"
    if [ $reporters -eq 0 ]; then
        # What this version prints by default when it has no terminal.
        if [ "${version%%.*}" -ge 23 ]; then usual=spec; else usual=tap; fi
        set -- --test-reporter=$usual "$@"
    fi
    exec "$real" --test-reporter="$probes/node-reporter.cjs" \
        --test-reporter-destination="$run/report" "$@"
}

# Jest and Vitest start through `node`, with their script after Node's own options.
jest_test() {
    find_command "$@"
    case $command in
        *node_modules/.bin/jest | */bin/jest.js) runner=jest ;;
        *node_modules/.bin/vitest | */vitest/vitest.mjs) runner=vitest ;;
        *) return ;;
    esac
    for word; do
        case $word in
            -h | --help | -v | --version | --listTests | --showConfig | --clearCache) return ;;
            --json | --outputFile* | --init | init | list | bench) return ;;
        esac
    done
    begin $runner
    for word; do
        shift
        set -- "$@" "$word"
        [ "$word" = "$command" ] || continue
        if [ $runner = jest ]; then
            set -- "$@" --json --outputFile="$run/report"
        else
            set -- "$@" --reporter=default --reporter=json --outputFile.json="$run/report"
        fi
    done
    exec "$real" "$@"
}

unit_test() {
    case " $* " in *" -h "* | *" --help "*) return ;; *" -m unittest "*) ;; *) return ;; esac
    # Python's own options end at the script, or at another module.
    previous=
    for word; do
        case $previous:$word in
            -m:unittest) break ;;
            -m:* | *:-c) return ;;
            *:-* | -[WX]:*) previous=$word ;;
            *) return ;;
        esac
    done
    begin unittest
    found=
    for word; do
        shift
        case $found:$word in
            :-m) ;;
            :unittest) set -- "$@" "$probes/engine_unittest.py"; found=yes ;;
            *) set -- "$@" "$word" ;;
        esac
    done
    ENGINE_EVIDENCE_REPORT=$run/report exec "$real" "$@"
}

case $name in
    cargo) cargo_test "$@" ;;
    go) go_test "$@" ;;
    node)
        jest_test "$@"
        case ${1-} in -*) node_test "$@" ;; esac
        ;;
    # Python, to run unittest. Or it, or pytest, in a command that has replaced PYTHONPATH.
    *)
        unit_test "$@"
        [ ! -d "$probes/python" ] || export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$probes/python"
        ;;
esac
exec "$real" "$@"
