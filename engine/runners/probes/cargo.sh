# Cargo's part of shim.sh. It has `cargo test` name each test, however it was asked for.

# Sets $expansion to what $command is an alias of, if it is one.
find_alias() {
    expansion=$(printenv "CARGO_ALIAS_$(printf %s "$command" | tr 'a-z-' 'A-Z_')") ||
        expansion=$("$real" --list --color never 2>/dev/null |
            awk -v name="$command" '$1 == name && $2 == "alias:" { $1 = $2 = ""; print }')
}

is_split=
for _ in 1 2 3 4 5; do # an alias may name another
    find_command "$@"
    case $command in "" | test | build | check | run | clippy | fmt | metadata) break ;; esac
    find_alias
    [ -n "$expansion" ] || break
    # Cargo lists `--features "a b"` without its quotes, so such an alias cannot be rebuilt.
    if printf %s "$expansion" | grep -qE ' -[^ ]+ [^- ][^ ]* [^-]'; then is_split=$command; fi
    set -f
    for word; do
        shift
        if [ "$word" = "$command" ]; then
            set -- "$@" $expansion
            command=/done/
        else
            set -- "$@" "$word"
        fi
    done
    set +f
done

case " $* " in
    *" -h "* | *" --help "* | *" --no-run "* | *" --list "*) return ;;
    *" nextest run "* | *" nextest r "* | *" llvm-cov nextest "*) note_unread "cargo nextest" ;;
esac
[ "$command" = test ] || return
if [ -n "$is_split" ]; then
    note_unread "cargo $is_split"
    return
fi
case " $* " in
    *format[\ =]json* | *format[\ =]junit*)
        note_unread "cargo test, with a format for programs"
        return
        ;;
esac

begin cargo
: >"$run/isolated" # Each file of tests/ is a program of its own.
case " $* " in
    *" --lib "* | *" --bin"* | *" --test"[s\ =]* | *" --doc "* | *" --all-targets "*) only= ;;
    *) only=${ENGINE_ONLY-}; : >"$run/selects" ;;
esac
programs=$(printf '%s\n' "$only" | sed -n 's|.*/tests/\([A-Za-z0-9_-]*\)\.rs$|--test=\1|p')
previous=
for word; do
    shift
    case $word in
        -q | --quiet | --no-fail-fast | --format | --format=*) ;;
        -q* | -rq*) set -- "$@" "${word%%q*}${word#*q}" ;;
        # Otherwise one failure would hide the tests of every later target.
        "$command") set -- "$@" "$word" --no-fail-fast $programs; command=/done/ ;;
        *) [ "$previous" = --format ] || set -- "$@" "$word" ;;
    esac
    previous=$word
done
export CARGO_TERM_QUIET=false
record_allowing_failures '^test result: FAILED' merged "$real" "$@"
