"""A calibration's results as a table and plain sentences, or as JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from engine.calibration.folder import FORMS, FormName
from engine.calibration.results import CommitResult, Rate, Results, wilson
from engine.reports.styled import HANG, Line, bold, dim, indented
from engine.text import counted, dollars, one_line, rounded
from workers import Usage

_HEADINGS = ("", "merged, refused", "right, refused", "wrong, passed", "cost")


def as_json(results: Results) -> dict[str, Any]:
    def rates(judge: str | None) -> dict[str, Any]:
        return {form: attrs.asdict(results.rate(form, judge)) for form in FORMS}

    judges = results.judges
    return {
        **rates(None),
        "judges": {judge: rates(judge) for judge in judges},
        "usage": attrs.asdict(results.usage()),
        "usage_by_judge": {judge: attrs.asdict(results.usage(judge)) for judge in judges},
        "unjudged": sum(review.passed is None for review in results.reviews()),
        "stopped": results.stopped.code if results.stopped else None,
        "folder": str(results.folder),
        "commits": [_commit_as_json(commit) for commit in results.commits],
    }


def _commit_as_json(commit: CommitResult) -> dict[str, Any]:
    forms = {
        form: {
            "passed": review.passed,
            "code": review.code,
            "reason": review.reason,
            "judges": review.verdicts,
            "folder": str(commit.folders[form]),
        }
        for form, review in commit.reviews.items()
    }
    return {
        "commit": commit.id,
        "subject": commit.subject,
        "forms": forms,
        "left_out": commit.found.left_out if commit.found else {},
        "omitted": commit.found.omitted if commit.found else None,
    }


def describe(results: Results) -> list[Line]:
    taken = sum(bool(commit.reviews) for commit in results.commits)
    heading = f"Calibrated on {taken} of {counted(len(results.commits), 'commit')}"
    sentences = [*_of_the_gate(results), *(_of_judge(results, judge) for judge in results.judges)]
    return [
        [bold(heading), dim("  (95% intervals in brackets)")],
        [],
        *_table(results),
        [],
        *_wrapping(sentences),
        *_section("Mistakes", list(_mistakes(results))),
        *_section("Not judged, and so not counted", list(_unjudged(results))),
        [],
        *_wrapping(_what_next(results)),
    ]


def _table(results: Results) -> list[Line]:
    rows = [_HEADINGS]
    for judge in (None, *results.judges):
        merged, right, wrong = (_errors(results.rate(form, judge), form) for form in FORMS)
        rows.append((judge or "the gate", merged, right, wrong, _price(results.usage(judge))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *rest = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [["  ", dim(heading)], *indented("\n".join(rest), "  ")]


def _errors(rate: Rate, form: FormName) -> str:
    if not rate.tried:
        return "none tried"
    count = rate.passed if form == "wrong" else rate.refused
    return f"{count}/{rate.tried} {_share(count, rate.tried)}"


def _share(count: int, tried: int) -> str:
    low, high = wilson(count, tried)
    return f"{count / tried:.0%} ({low * 100:.0f}-{high:.0%})"


def _price(usage: Usage) -> str:
    """A model that is free, or whose price is not known, is measured in tokens."""
    tokens = usage.input_tokens + usage.output_tokens
    if tokens and not usage.cost_usd:
        return f"{rounded(tokens)} tokens"
    return "an unknown cost" if usage.cost_usd is None else dollars(usage.cost_usd)


def _of_the_gate(results: Results) -> Iterator[str]:
    merged, right, wrong = (results.rate(form) for form in FORMS)
    if merged.tried:
        share = _share(merged.refused, merged.tried)
        yield f"This gate would refuse {share} of good work that comes with its tests."
    if right.tried:
        share = _share(right.refused, right.tried)
        yield f"It would refuse {share} of right work that comes with no new test."
    if wrong.tried:
        yield f"It would pass {_share(wrong.passed, wrong.tried)} of wrong work."
    else:
        yield "No wrong work was tried, so nothing is known of how often it would pass."
    if not results.judges:
        yield "The mission has no judge, so these are the rates of its rules and checks."


def _of_judge(results: Results, judge: str) -> str:
    right, wrong = results.rate("right", judge), results.rate("wrong", judge)
    usage, alone = results.usage(judge), results.stopped_alone(judge)
    if not wrong.tried:
        return f"No wrong work reached the {judge}, so its worth is not known."
    facts = (
        f"it stopped {wrong.refused} of {counted(wrong.tried, 'wrong change')} that reached it, "
        f"and refused {right.refused} of {counted(right.tried, 'right one')}, for {_price(usage)}"
    )
    if not wrong.refused:
        return f"The {judge} did not earn its price here: {facts}."
    if right.tried and right.refused / right.tried >= wrong.refused / wrong.tried:
        return f"The {judge} did not tell right from wrong here: {facts}."
    if not alone:
        return f"The {judge} stopped nothing that another judge did not: {facts}."
    if usage.cost_usd:
        facts += f". That is {dollars(usage.cost_usd / alone)} for each that it alone stopped"
    return f"The {judge} earns its price: {facts}."


def _mistakes(results: Results) -> Iterator[str]:
    for commit in results.commits:
        for form, review in commit.reviews.items():
            if review.passed is (form == "wrong"):
                what = "passed" if review.passed else f"refused ({review.code})"
                yield f"{commit.id[:8]} {form}: {what}, in reviews/{commit.folders[form].name}"


def _unjudged(results: Results) -> Iterator[str]:
    for commit in results.commits:
        for form, review in commit.reviews.items():
            if review.passed is None:
                yield f"{commit.id[:8]} {form}: {one_line(review.reason)}"
    if unreached := sum(commit.found is None for commit in results.commits):
        yield f"{counted(unreached, 'commit')} not reached"


def _section(title: str, rows: list[str]) -> list[Line]:
    return [[], [bold(title)], *_wrapping(rows, "  ")] if rows else []


def _wrapping(texts: Iterable[str], indent: str = "") -> list[Line]:
    return [[indent, HANG, text] for text in texts]


def _what_next(results: Results) -> Iterator[str]:
    if stopped := results.stopped:
        first = (
            "Raise it in the mission's `limits`, and run" if stopped.status == "budget" else "Run"
        )
        yield f"It ended early: {stopped.reason}. {first} the same command to go on."
    elif any(review.passed is None for review in results.reviews()):
        yield "Run the same command to try again what was not judged."
    if results.reviews():
        yield f"To read a review: engine show {results.folder}/reviews/ID"
    else:
        yield f"No commit gave a form to try. {results.folder}/calibration.json says why."
