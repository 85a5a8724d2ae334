"""Shell completion. Each shell's script only asks `engine` for words, so it is never stale."""

import sys
from argparse import Action, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from engine.cli.commands import COMMANDS
from engine.cli.output import emit
from engine.cli.parser import COMPLETE, flags_of, parser_for

# Where `engine` offers no word, each falls back on file names.
_SCRIPTS = {
    "bash": f"""\
_engine() {{
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$(printf %q "$word")")
    done < <("$1" {COMPLETE} "${{COMP_WORDS[@]:1:COMP_CWORD}}" 2>/dev/null)
}}
complete -o default -F _engine engine""",
    "zsh": f"""\
_engine() {{
    local -a found
    found=(${{(f)"$($words[1] {COMPLETE} "${{(@)words[2,CURRENT]}}" 2>/dev/null)"}})
    if (( $#found )); then compadd -a found; else _files; fi
}}
compdef _engine engine""",
    "fish": f"""\
function __engine_words
    set -l current (commandline -ct)
    engine {COMPLETE} (commandline -opc)[2..] "$current" 2>/dev/null | string match -r .+
    or __fish_complete_path "$current"
end
complete -c engine -f -a '(__engine_words)'""",
}


def completion(arguments: Namespace) -> int:
    emit(_SCRIPTS[arguments.shell], sys.stdout)
    return 0


def complete(arguments: Namespace) -> int:
    """The last of the words is the one being typed."""
    *before, current = arguments.words or [""]
    typed = current.replace("\\", "")
    for word in _candidates(before, typed):
        if word.startswith(typed) and word.isprintable():
            emit(word, sys.stdout)
    return 0


def _candidates(before: Sequence[str], current: str) -> Iterable[str]:
    if not before or before == ["help"]:
        return ["--help", "--version"] if current.startswith("-") else COMMANDS
    if before[0] not in COMMANDS:
        return ()
    parser = parser_for(COMMANDS[before[0]])
    flags, given = flags_of(parser), []
    awaiting: Action | None = None
    for word in before[1:]:
        if awaiting is None and not word.startswith("-"):
            given.append(word)
        awaiting = flags[word] if word in flags and flags[word].nargs != 0 else None
    if awaiting is None and current.startswith("-"):
        return [flag for flag in flags if flag.startswith("--")]
    positionals = [action for action in parser._actions if not action.option_strings]
    action = awaiting or next(iter(positionals[len(given) :]), None)
    if action is None:
        return ()
    if action.metavar == "TASK":
        return _tasks(Path(given[0]) if given else None)
    return _runs() if action.dest.startswith("folder") else action.choices or ()


def _runs() -> list[str]:
    from engine.upkeep.clean import runs_here

    return [folder.path.name for folder in runs_here()]


def _tasks(named: Path | None) -> list[str]:
    from engine.errors import Refusal
    from engine.journal.codec import replay
    from engine.journal.folder import RunFolder

    try:
        return list(replay(RunFolder.find(named).events).tasks)
    except Refusal:
        return []
