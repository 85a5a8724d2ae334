"""How waivers are put to judges and to a worker."""

from collections.abc import Sequence
from typing import Any

import attrs

from engine import runners
from engine.journal.events import NewTest, Waiver
from engine.text import listing, one_line

_ROOM = 60_000  # characters of text and output, for all the waivers of a prompt
_LEAST_TEXT = 150
_MOST_NAMES = 20
_SUBJECTS = {"test": "the test", "settings": "the settings in", "script": "the script"}
_FATES: dict[NewTest, str] = {
    "fails_on_base": "Its new form fails on the old source, so it pins some new behaviour.",
    "passes_on_base": "Its new form also passes on the old source. Unless another test pins the "
    "new behaviour, it may only have been weakened.",
    "gone": "It no longer runs: it was removed, renamed or skipped.",
    "unknown": "It is not known how its new form does on the old source.",
}


@attrs.frozen
class ShownWaiver:
    id: str
    title: str
    facts: Sequence[str]
    texts: Sequence[tuple[str, str]]  # each under its heading


def title_of(waiver: Waiver) -> str:
    """Return what the waiver is for, on one line."""
    name = one_line(waiver.name)
    if waiver.names:
        return f"{name}, such as {one_line(waiver.names[0])}"
    if waiver.kind == "test" and waiver.name == waiver.check:
        return f"the old tests of `{name}`"
    return f"{_SUBJECTS[waiver.kind]} {name}"


def for_a_program(waiver: Waiver) -> dict[str, Any]:
    private = ("pins", "already_granted") if waiver.names else ("pins", "already_granted", "names")
    return attrs.asdict(waiver, filter=attrs.filters.exclude(*private))


def for_a_prompt(waivers: Sequence[Waiver]) -> list[ShownWaiver]:
    """Share the room among the waivers, and show a text that several have only once."""
    limit = max(_LEAST_TEXT, _ROOM // (3 * len(waivers) or 1))
    first_with: dict[tuple[str, str], str] = {}
    shown = []
    for waiver in waivers:
        facts = _facts(waiver)
        texts = [("With the old form:", waiver.output)]
        first = first_with.setdefault((waiver.old_text, waiver.new_text), waiver.id)
        if not waiver.files:
            facts.append("No test file or setting accounts for that, so the source does.")
        elif first != waiver.id:
            facts.append(f"The old and the new text are those of {first}.")
        else:
            texts += [("Old text:", waiver.old_text), ("New text:", waiver.new_text)]
        clipped = [(heading, runners.clip(text, limit) or "(nothing)") for heading, text in texts]
        shown.append(ShownWaiver(waiver.id, title_of(waiver), facts, clipped))
    return shown


def _facts(waiver: Waiver) -> list[str]:
    facts = [f"Check: `{one_line(waiver.check)}`"]
    if waiver.files:
        facts.append(f"Files: {_listed(waiver.files)}")
    if waiver.names:
        facts.append(
            f"One ruling covers them all. The first is shown. Tests: {_listed(waiver.names)}"
        )
    if waiver.kind == "test" and waiver.name == waiver.check:
        facts.append("Single tests could not be told apart, so read every edit to these files.")
    elif waiver.kind == "test":
        facts.append(_FATES[waiver.new_test])
    return facts


def _listed(names: Sequence[str]) -> str:
    return listing([one_line(name) for name in names], _MOST_NAMES)
