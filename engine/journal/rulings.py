"""Answers to waivers, which outlast the gate that asked."""

import attrs


@attrs.frozen
class Ruling:
    """One answer to a waiver."""

    by: str  # a judge's name, or "person"
    granted: bool
    why: str = ""


@attrs.frozen
class Grant:
    task: str  # at whose gate it was given
    rulings: tuple[Ruling, ...]
