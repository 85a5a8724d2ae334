"""A calibration's folder: the forms that were found, and a review's folder for each."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import attrs
import cattrs

from engine.errors import Refusal
from engine.files import write_whole
from engine.journal.folder import RunFolder

CALIBRATIONS = Path(".engine/calibrations")

FormName = Literal["merged", "right", "wrong"]
FORMS: tuple[FormName, ...] = ("merged", "right", "wrong")


@attrs.frozen
class Found:
    """What became of one past commit."""

    forms: dict[FormName, str] = attrs.Factory(dict)  # the commit that was made for each
    left_out: dict[FormName, str] = attrs.Factory(dict)  # why, for each of the others
    omitted: str | None = None  # the part of the change that `wrong` lacks


@attrs.define
class Record:
    mission: str  # a digest of the settings that bear on the result
    tip: str  # where the history began, so that new commits do not shift it
    seconds: float = 0.0  # spent outside the reviews, which count their own
    commits: dict[str, Found] = attrs.Factory(dict)


@attrs.frozen
class CalibrationFolder:
    path: Path

    @property
    def _record(self) -> Path:
        return self.path / "calibration.json"

    def review(self, commit: str) -> RunFolder:
        """Named by the form's commit, since a judge may see the path."""
        return RunFolder(self.path / "reviews" / commit[:12])

    def read(self) -> Record | None:
        """Return None for a folder that is new or empty. Refuse one that holds anything else."""
        if self._record.is_file():
            try:
                return cattrs.structure(json.loads(self._record.read_bytes()), Record)
            except (ValueError, cattrs.BaseValidationError):
                raise Refusal(f"{self._record} is damaged. Name a new folder with --out.") from None
        ours = ("lock", ".gitignore", f".{self._record.name}")
        names = (entry.name for entry in self.path.glob("*"))
        if self.path.is_file() or not all(name.startswith(ours) for name in names):
            raise Refusal(f"{self.path} already holds other files. Name a new folder with --out.")
        return None

    def save(self, record: Record) -> None:
        write_whole(self._record, json.dumps(attrs.asdict(record), indent=1).encode())

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folder, out of git's sight, and keep other engines out of it."""
        folder = RunFolder(self.path)
        if folder.is_live():
            raise Refusal(f"Another engine is calibrating in {self.path}. Wait for it, or stop it.")
        folder.make()
        with folder.lock():
            yield
