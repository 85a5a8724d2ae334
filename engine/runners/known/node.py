"""`node --test`, which is given our reporter. What is true of all JavaScript is here too."""

from engine.runners.records import read_records
from engine.runners.runner import PROBES, Instrumentation, PathPatterns, Shim, TestRunner

SCRIPT = r"[cm]?[jt]sx?"  # a source file's extension

_SHIM = r"""
case ${1-} in -*) ;; *) return ;; esac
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
        *) case $previous in
            -r | --require | --import | --*loader | --test-*) ;;
            *) break ;;
        esac ;;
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
set -- --test-reporter="$probes/node-reporter.cjs" --test-reporter-destination="$run/report" "$@"
[ -n "${ENGINE_ALLOW_FAILURES-}" ] || exec "$real" "$@"
"$real" "$@"
status=$?
# The report says which tests failed, and the check's next command gets to run.
[ $status -eq 1 ] && grep -qE '"status":"(failed|stray|unloaded)"' "$run/report" && exit 0
exit $status
"""
_REPORTER = Instrumentation(files={"node-reporter.cjs": PROBES / "node-reporter.cjs"})

RUNNER = TestRunner(
    name="node",
    command=r"node(?: -\S+)* --test",
    # Whether Node is new enough for a reporter shows only in a run on the base.
    must_report=lambda invocation: False,
    shim=Shim(programs=("node",), script=_SHIM),
    instrument=lambda check: _REPORTER,
    read=read_records,
    tests=PathPatterns(
        rf"[^/]*\.(?:test|spec|test-d)\.{SCRIPT}",
        rf"[^/]*[-_]test\.{SCRIPT}",
        rf"test\.{SCRIPT}",
        rf"/test-[^/]*\.{SCRIPT}",
        rf"/spec/.+\.{SCRIPT}",
    ),
    configuration=PathPatterns(r"node\.config\.json"),
    code_suffixes=tuple(
        f".{kind}{language}" for kind in ("", "c", "m") for language in ("js", "jsx", "ts", "tsx")
    ),
    folder_module="index",
)
