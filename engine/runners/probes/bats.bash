# Bash reads this before each script of a check, since bats is often started by its path. It copies
# the TAP that bats makes for its own formatters, with a line before each file's part to name it.
case $0 in
    */bats-exec-suite)
        unset ENGINE_BATS
        if [[ -n ${ENGINE_EVIDENCE-} && " $* " != *" -c "* ]]; then
            engine_run=1
            until mkdir "$ENGINE_EVIDENCE/$engine_run" 2>/dev/null; do
                [[ -e $ENGINE_EVIDENCE/$engine_run ]] || exit 125
                engine_run=$((engine_run + 1))
            done
            engine_run=$ENGINE_EVIDENCE/$engine_run
            { echo bats; pwd; } >"$engine_run/runner"
            unset ENGINE_EVIDENCE
            export ENGINE_BATS=yes
            exec > >(
                while IFS= read -r line || [[ -n $line ]]; do
                    printf '%s\n' "$line" >&4
                    [[ $line == "engine-file "* ]] || printf '%s\n' "$line"
                done 4>"$engine_run/report"
            )
        fi
        ;;
    */bats-exec-file)
        [[ -z ${ENGINE_BATS-} ]] || printf 'engine-file %s\n' "${@: -2:1}"
        unset ENGINE_BATS
        ;;
esac
