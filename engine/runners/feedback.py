"""Tells a worker which tests failed, and why."""

import re
from collections.abc import Iterable

from engine.runners.reading import without_colours
from engine.runners.results import TestResult, clip, is_load_error

_LEAST_USEFUL = 800  # Characters of one test's output.
# rustc prints these after its errors too, where they would fill the end of the output.
_RUST_WARNING = re.compile(r"^warning: .*\n +--> .*\n(?:(?!error|warning).+\n)*\n?", re.M)


def describe_failures(tests: Iterable[TestResult], output_tail: str, limit: int) -> str:
    """The failed ones among `tests`, by name and with their output, in `limit` characters.

    All of it must have been masked.
    """
    failed = [test for test in tests if test.status == "failed"]
    # A package that fails only because its tests do adds nothing.
    failed = [test for test in failed if test.detail or not test.suite] or failed
    text = _names(failed, limit // 3)
    explained: dict[str, str] = {}
    for test in failed:
        if test.detail:
            explained.setdefault(without_colours(test.detail).strip("\n"), test.id)
    shown = list(explained.items())[: max(1, (limit - len(text)) // _LEAST_USEFUL)]
    # Compilers explain themselves in the output alone.
    needs_tail = not shown or any(is_load_error(test.id) and not test.detail for test in failed)
    sections = len(shown) + 1 if needs_tail else len(shown)
    for position, (detail, name) in enumerate(shown):
        share = (limit - len(text)) // (sections - position)
        heading = f"\n--- {name[:200]}\n"
        text += heading + clip(detail, share - len(heading) - 1) + "\n"
    if needs_tail and (tail := _RUST_WARNING.sub("", without_colours(output_tail)).strip()):
        text += "\n--- the end of the output\n" if text else ""
        text += tail[max(0, len(tail) - (limit - len(text))) :]
    return text[:limit].rstrip()


def _names(failed: list[TestResult], limit: int) -> str:
    if not failed:
        return ""
    text = f"{len(failed)} failed:\n"
    for position, test in enumerate(failed):
        line = f"  {test.id[:200]}\n"
        if position and len(text) + len(line) > limit:
            return f"{text}  and {len(failed) - position} more\n"
        text += line
    return text
