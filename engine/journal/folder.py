"""A run's folder: its layout, its lock, and how one is found."""

import fcntl
import hashlib
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.files import file_name

RUNS = Path(".engine/runs")
_FIRST_FILES = {"lock", "mission.yaml", "files", "packs", "events.jsonl", "receipts.jsonl"}


@attrs.frozen
class RunFolder:
    path: Path

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def receipts(self) -> Path:
        return self.path / "receipts.jsonl"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def mission(self) -> Path:
        return self.path / "mission.yaml"

    @property
    def plan(self) -> Path:
        return self.path / "plan.yaml"

    @property
    def files(self) -> Path:
        """Copies of the files that the mission names."""
        return self.path / "files"

    @property
    def checks(self) -> Path:
        """The runs of checks that have ended, for as long as the run may be resumed."""
        return self.path / "checks"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def sessions(self) -> Path:
        return self.path / "sessions"

    def plan_digest(self) -> str | None:
        return hashlib.sha256(self.plan.read_bytes()).hexdigest() if self.plan.exists() else None

    def history(self, task: str) -> Path:
        """The conversation of the task's worker, for as long as it may be resumed."""
        return self.sessions / f"{file_name(task)}.jsonl"

    @classmethod
    def create(cls, path: Path) -> "RunFolder":
        path = path.resolve()
        if cls(path)._never_began():
            cls(path).remove(keep_empty=True)
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise Refusal(
                f"{path} is in use. Name a new folder with --out, "
                f"or go on with the run that is there: engine resume {path}"
            )
        try:
            cls(path).make()
        except OSError as error:
            raise Refusal(
                f"Cannot make the run's folder {path}: {error.strerror}. Name another with --out."
            ) from None
        return cls(path)

    def make(self) -> None:
        """Make the folder, out of git's sight."""
        self.path.mkdir(parents=True, exist_ok=True)
        hidden = self.path.parent if self.path.parent.match(str(RUNS)) else self.path
        (hidden / ".gitignore").write_text("*\n")

    def _never_began(self) -> bool:
        """Whether this is what an engine left that was killed before its first event."""
        try:
            ours = (self.path / "lock").is_file() and (self.path / ".gitignore").is_file()
            empty = not self.events.exists() or not self.events.stat().st_size
            others = {
                entry.name for entry in self.path.iterdir() if entry.name[0] != "."
            } - _FIRST_FILES
        except OSError:
            return False
        return ours and empty and not others and not self.is_live()

    @classmethod
    def find(cls, named: Path | None) -> "RunFolder":
        """The folder that was named, or the latest run of this place."""
        if named is not None:
            by_id = (parent / RUNS / named for parent in _here_and_above())
            for path in (named, *by_id):
                if cls(path).events.is_file():
                    return cls(path.resolve())
            for link in (_links_of(parent) / named for parent in _here_and_above()):
                if cls(link).holds(link.name):
                    return cls(link.resolve())
            raise Refusal(f"{named} is not the folder of a run that began: it has no events.jsonl.")
        runs = next((p / RUNS for p in _here_and_above() if (p / RUNS).is_dir()), None)
        paths = list(runs.iterdir()) if runs else []
        with suppress(OSError):
            paths.append(_latest_link().readlink())
        if found := [cls(path) for path in paths if cls(path).events.is_file()] or kept_folders():
            return max(found, key=cls._made_at)
        raise Refusal("There is no run here yet. Start one with `engine run`, or name its folder.")

    def _made_at(self) -> int:
        """One that has lost its mission counts as the oldest."""
        return self.mission.stat().st_mtime_ns if self.mission.exists() else 0

    def remember(self, run_id: str, projects: set[Path]) -> None:
        """Let `find` and `kept_folders` see the run, wherever its folder is."""
        if not _is_in_a_repository():
            projects = {*projects, Path.cwd()}
        elsewhere = (each for each in projects if self.path != each / RUNS / run_id)
        with suppress(OSError):
            for link in (_latest_link(), *(_links_of(each) / run_id for each in elsewhere)):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(self.path)

    def holds(self, run_id: str) -> bool:
        """Whether that run is still here. A folder that --out named may since have another."""
        try:
            with self.events.open("rb") as file:
                return run_id.encode() in file.readline()
        except OSError:
            return False

    def remove(self, *, keep_empty: bool = False) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if keep_empty:
            self.path.mkdir(exist_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held by the one engine that runs it. The system lets go if that engine dies."""
        with (self.path / "lock").open("a") as file:
            for patience in reversed(range(5)):  # `is_live` holds it for an instant
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not patience:
                        raise Refusal(
                            f"Another engine is running {self.path}. "
                            "Wait for it, or stop it with `engine cancel`."
                        ) from None
                    time.sleep(0.05)
            yield

    def is_live(self) -> bool:
        try:
            with (self.path / "lock").open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def work_folder(self) -> Path:
        """Where this machine keeps the run's checkouts. It outlasts a restart, for salvage."""
        return cache_folder() / "work" / hashlib.sha256(bytes(self.path)).hexdigest()[:16]

    def claim_work_folder(self) -> Path:
        """Make it, with the link by which `engine clean` tells whose it is."""
        (work := self.work_folder()).mkdir(parents=True, exist_ok=True)
        if not (work / "run").is_symlink():
            (work / "run").symlink_to(self.path)
        return work


def kept_folders() -> list[RunFolder]:
    """Return the runs of the project that we are in, with those that --out put elsewhere."""
    paths: list[Path] = []
    for place in _here_and_above():
        paths += (place / RUNS).glob("*")
        paths += (link for link in _links_of(place).glob("*") if RunFolder(link).holds(link.name))
        if paths and not _is_in_a_repository():
            break
    real = dict.fromkeys(Path(os.path.realpath(path)) for path in paths)
    return [folder for folder in map(RunFolder, real) if os.access(folder.events, os.F_OK)]


def new_run_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-") + secrets.token_hex(2)


def cache_folder() -> Path:
    """Outside any project, since test runners look for configuration in the folders above."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())
    with suppress(OSError):
        (path := cache / "mission-engine").mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(path, os.W_OK):
            if not (path / ".gitignore").exists():  # it may lie inside a repository, as in CI
                (path / ".gitignore").write_text("*\n")
            return path.resolve()
    path = Path(tempfile.gettempdir(), f"mission-engine-{os.getuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    if path.lstat().st_uid != os.getuid():
        raise Refusal(f"Another user owns {path}. Set XDG_CACHE_HOME to a folder of your own.")
    return path.resolve()


def _here_and_above() -> Iterator[Path]:
    """Up to the top of this repository: the runs of a folder above are another project's."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        yield folder
        if (folder / ".git").exists():
            return


def _is_in_a_repository() -> bool:
    return any((folder / ".git").exists() for folder in _here_and_above())


def _links_of(project: Path) -> Path:
    """A link for each run of the project whose folder is elsewhere, named by the run's id."""
    return cache_folder() / "runs" / file_name(str(project))


def _latest_link() -> Path:
    return cache_folder() / "latest" / file_name(str(Path.cwd()))
