"""What a calibration found, and the rates that follow from it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from engine.calibration.folder import FORMS, FormName, Found
from engine.calibration.reviews import Review
from engine.journal.failures import Failure
from workers import Usage

_Z = 1.96  # for 95%


@attrs.frozen
class Rate:
    tried: int
    passed: int

    @classmethod
    def of(cls, outcomes: Iterable[bool | None]) -> "Rate":
        """What could not be judged is None, and is not counted."""
        known = [outcome for outcome in outcomes if outcome is not None]
        return cls(len(known), sum(known))

    @property
    def refused(self) -> int:
        return self.tried - self.passed


def wilson(count: int, tried: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a share."""
    if not tried:
        return 0.0, 1.0
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(count * (tried - count) / tried + _Z**2 / 4)
    scale = tried + _Z**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


@attrs.frozen
class CommitResult:
    id: str
    subject: str
    found: Found | None  # None if the calibration stopped before it
    reviews: Mapping[FormName, Review]
    folders: Mapping[FormName, Path]


@attrs.frozen
class Results:
    folder: Path
    judges: Sequence[str]
    commits: Sequence[CommitResult]
    stopped: Failure | None  # by a limit or a signal
    exit_code: int

    def reviews(self, *forms: FormName) -> list[Review]:
        wanted = forms or FORMS
        return [r for each in self.commits for form, r in each.reviews.items() if form in wanted]

    def rate(self, form: FormName, judge: str | None = None) -> Rate:
        """Return one judge's rate, or else the whole gate's."""
        reviews = self.reviews(form)
        return Rate.of(r.passed if judge is None else r.verdicts.get(judge) for r in reviews)

    def usage(self, judge: str | None = None) -> Usage:
        spent = (each for review in self.reviews() for each in review.usage.items())
        return sum((usage for name, usage in spent if judge in (None, name)), Usage())

    def stopped_alone(self, judge: str) -> int:
        """Count the wrong forms that this judge failed, and no other."""
        verdicts = (review.verdicts for review in self.reviews("wrong"))
        return sum([name for name in each if not each[name]] == [judge] for each in verdicts)
