"""The file or module that a command starts, past its shell or interpreter."""

import posixpath
import re
from collections.abc import Sequence

import attrs

from engine.waivers.definition import names, programs
from engine.waivers.definition.steps import UNKNOWN

_PRELOADS = {"-r", "--require", "--import", "--loader"}
_STARTS_NO_FILE = {"--test", "-c", "-e", "--check"}
_TAKES_A_VALUE = {"-W", "-X", "-o", *_PRELOADS}


@attrs.frozen
class Started:
    words: Sequence[str]  # the command, from the script or module on
    files: Sequence[str] = ()  # where that would be, if it is the project's
    is_module: bool = False
    shell_text: str = ""
    preloaded: Sequence[str] = ()


def started_by(words: Sequence[str]) -> Started:
    program = posixpath.basename(words[0])
    is_shell = program in programs.SHELLS
    is_interpreter = programs.INTERPRETER.fullmatch(program) or words[0] == UNKNOWN
    if not is_shell and not is_interpreter:
        return Started(words, words[:1] if "/" in words[0] or names.is_code(words[0]) else ())
    takes_a_value = _TAKES_A_VALUE | ({"-I"} if program in ("ruby", "perl") else set())
    starts_no_file = _STARTS_NO_FILE | (set() if program in ("ruby", "perl") else {"-p", "-l"})
    preloaded = []
    for position, word in enumerate(words[1:], 1):
        before, rest = words[position - 1], words[position:]
        if is_shell and re.fullmatch(r"-\w*c", before):
            return Started(words, shell_text=word)
        if before == "-m":
            path = word.replace(".", "/")
            forms = [f"{top}{path}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]
            return Started(rest, forms, is_module=True)
        if before == "--run":
            return Started(["npm", "run", *rest])
        if word in (("-n",) if is_shell else starts_no_file):
            break
        if before in _PRELOADS:
            preloaded.append(word)
        elif not word.startswith("-") and before not in takes_a_value and word != "run":
            if word == "pipefail":
                continue
            is_file = is_shell or re.search("[./]", word) or program not in ("deno", "bun")
            return Started(rest, [word], preloaded=preloaded) if is_file else Started(words)
    return Started(words)
