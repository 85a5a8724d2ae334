"""A calibration from start to end. It reads from its folder what is left, so a restart goes on."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import attrs
import trio

from engine.agents.roles import ResolvedRoles
from engine.app.signals import stopping_on_signals
from engine.calibration.commits import PastCommit, last_commits
from engine.calibration.folder import CALIBRATIONS, CalibrationFolder, FormName, Found, Record
from engine.calibration.forms import find_forms, open_context
from engine.calibration.results import CommitResult, Results
from engine.calibration.reviews import Review, read_review, run_review
from engine.errors import Refusal
from engine.gate.context import JobContext
from engine.journal.events import Form
from engine.journal.failures import Failure
from engine.preflight.form import for_any_goal
from engine.preflight.source import MissionSource, from_file, named_files
from engine.run.stop import Stop
from engine.text import counted, duration, one_line
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository
from missions import Limits, Mission, MissionError
from workers import Usage

_UNSHALLOW = (
    "This is a shallow clone. Fetch the rest: git fetch --unshallow, or `fetch-depth: 0` for "
    "actions/checkout."
)


class Progress(Protocol):
    def begin(self, folder: Path, commits: int, limits: Limits, roles: ResolvedRoles) -> None:
        """Is called before any judge is."""

    def commit(self, number: int, commit: str, subject: str) -> None: ...

    def found(self, found: Found) -> None: ...

    def reviewed(self, form: FormName, review: Review) -> None: ...

    def warn(self, text: str) -> None: ...


async def calibrate(file: Path, most: int, out: Path | None, progress: Progress) -> Results | int:
    """Return the results, or the exit code of a signal that came before there were any."""
    stop, began = Stop(), trio.current_time()
    async with stopping_on_signals(stop):
        with stop.starting:
            source = await read_source(file)
            folder, record = await _find_folder(source, out)
        if stop.failure:
            return stop.exit_code or 130
        calibration = None
        with stop.working:
            async with open_context(source, record.tip) as context:
                commits = await _commits_that_fit(context, record.tip, most, progress)
                with folder.claim():
                    record = folder.read() or record
                    calibration = _Calibration(source, context, folder, record, progress, stop)
                    await calibration.run(commits, began)
    return calibration.results(commits) if calibration else stop.exit_code or 130


async def read_source(file: Path) -> MissionSource:
    """Return the mission as the file has it now, with the repository that a review would take."""
    source = await from_file(file, {})
    mission, origin = for_any_goal(source.mission), source.origin
    if not mission.checks:
        message = (
            "a calibration tells right from wrong by the mission's own `checks`; add one that "
            "runs the tests, is not held out and is not a task's"
        )
        raise MissionError([mission.fault(("checks",), message)])
    if not (origin.repository or mission.repo) and (here := await Repository.holding(Path.cwd())):
        origin = Origin(here.top, here)
    return attrs.evolve(source, mission=mission, origin=origin)


def digest_of(mission: Mission) -> str:
    """It leaves out the limits, so that a calibration can go on under higher ones."""
    settings = attrs.evolve(mission, goal="", limits=Limits(), path=Path())
    files = [path.read_bytes() for path in named_files(mission) if path.is_file()]
    return hashlib.sha256(os.fsencode(repr((settings, files)))).hexdigest()


async def _find_folder(source: MissionSource, out: Path | None) -> tuple[CalibrationFolder, Record]:
    mission, top, repository = source.mission, source.origin.top, source.origin.repository
    if repository is None:
        raise Refusal(f"{top} is not the top of a git repository, so it has no history to use.")
    if (tip := await repository.resolve(mission.base)) is None:
        raise Refusal(f"'{mission.base}' is not a commit of {top}, so there is no history to use.")
    digest = digest_of(mission)
    folder = CalibrationFolder((out or top / CALIBRATIONS / f"{tip[:8]}-{digest[:8]}").resolve())
    record = folder.read() or Record(digest, tip)
    if record.mission != digest or not await repository.resolve(record.tip):
        raise Refusal(
            f"{folder.path} holds a calibration of another mission or repository, and the two "
            "cannot be mixed. Put the mission back as it was, or name a new folder with --out."
        )
    return folder, record


async def _commits_that_fit(
    context: JobContext, tip: str, most: int, progress: Progress
) -> list[PastCommit]:
    commits = await last_commits(context.store, tip, context.mission.tests, most)
    usable = sum(commit.parent is not None for commit in commits)
    is_shallow = (context.store.path / "shallow").exists()
    if not usable:
        advice = _UNSHALLOW if is_shallow else "If tests have unusual names, set `tests.paths`."
        raise Refusal(f"No commit after the first changes both source and tests. {advice}")
    if usable < most:
        few = f"The history has only {counted(usable, 'commit')} of both source and tests."
        progress.warn(f"{few} {_UNSHALLOW}" if is_shallow else few)
    return commits


@attrs.define
class _Calibration:
    source: MissionSource
    context: JobContext
    folder: CalibrationFolder
    record: Record
    progress: Progress
    stop: Stop
    _reviews: dict[str, Review] = attrs.Factory(dict)  # by the form's commit
    _zero: float = 0.0  # when it would have begun, had it never been stopped

    async def run(self, commits: Sequence[PastCommit], began: float) -> None:
        made = [form for found in self.record.commits.values() for form in found.forms.values()]
        self._reviews = {form: read_review(self.folder.review(form)) for form in made}
        self._zero = began - self.record.seconds - self._seconds_in_reviews()
        self.progress.begin(self.folder.path, len(commits), self._limits, self.context.roles)
        try:
            for number, commit in enumerate(commits, 1):
                if self.stop.failure:
                    break
                self.progress.commit(number, commit.id, self._subject_of(commit))
                await self._take(commit)
        finally:
            self._save()

    def results(self, commits: Sequence[PastCommit]) -> Results:
        rows = []
        for commit in commits:
            found = self.record.commits.get(commit.id)
            forms = found.forms if found else {}
            reviews = {name: self._reviews.get(form, Review()) for name, form in forms.items()}
            folders = {name: self.folder.review(form).path for name, form in forms.items()}
            rows.append(CommitResult(commit.id, self._subject_of(commit), found, reviews, folders))
        judges = [judge.name for judge in self.context.roles.judges]
        return Results(self.folder.path, judges, rows, self.stop.failure, self.stop.exit_code or 0)

    async def _take(self, commit: PastCommit) -> None:
        if commit.id not in self.record.commits:
            with trio.move_on_at(self._deadline):
                await trio.lowlevel.checkpoint()
                self.record.commits[commit.id] = await find_forms(
                    self.context, commit, self.folder.path
                )
            self._save()
        if (found := self.record.commits.get(commit.id)) is None:
            self._stop_for_time()
            return
        self.progress.found(found)
        for name, made in found.forms.items():
            if self.stop.failure:
                break
            assert commit.parent is not None
            form = Form(
                calibration=str(self.folder.path),
                parent=commit.parent,
                commit=made,
                goal=self.context.gateway.mask(commit.message),
                has_tests=name == "merged",
            )
            review = self._reviews.setdefault(made, Review())
            if review.passed is None or not review.has_ended:
                await self._review(form)
            self.progress.reviewed(name, self._reviews[made])

    async def _review(self, form: Form) -> None:
        if (limits := self._limits_for(form.commit)) is None:
            return
        folder, refusal = self.folder.review(form.commit), None
        try:
            stop = await run_review(self.source, form, folder, limits)
            if stop.failure and stop.failure.status == "interrupted":
                self.stop.request(stop.failure, stop.exit_code or 130)
        except (Refusal, MissionError) as error:  # today's mission may not fit an old commit
            refusal = one_line(str(error), 400)
        finally:
            review = self._reviews[form.commit] = read_review(folder)
            self._save()
        if refusal:
            self._reviews[form.commit] = attrs.evolve(review, reason=refusal)
        elif review.code == "time_limit":
            self._stop_for_time()
        elif review.code == "spend_limit":
            self._stop_for_spend()

    def _limits_for(self, commit: str) -> Limits | None:
        """Return what the other reviews have left for this one. If that is nothing, stop."""
        whole = self._limits
        others = _total(review for each, review in self._reviews.items() if each != commit)
        cost = whole.cost and whole.cost - (others.cost_usd or 0.0)
        tokens = whole.tokens and whole.tokens - others.input_tokens - others.output_tokens
        seconds = self._deadline - trio.current_time()
        if seconds <= 0:
            self._stop_for_time()
        elif (whole.cost and (cost or 0) <= 0) or (whole.tokens and (tokens or 0) <= 0):
            self._stop_for_spend()
        else:
            time = seconds + self._reviews[commit].seconds
            return attrs.evolve(whole, cost=cost, tokens=tokens, time=time)
        return None

    @property
    def _limits(self) -> Limits:
        return self.source.mission.limits

    @property
    def _deadline(self) -> float:
        return self._zero + self._limits.time

    def _stop_for_time(self) -> None:
        reason = f"the time limit of {duration(self._limits.time)} was reached"
        self.stop.request(Failure("time_limit", reason))

    def _stop_for_spend(self) -> None:
        self.stop.request(Failure("spend_limit", "the limit on cost or tokens was reached"))

    def _seconds_in_reviews(self) -> float:
        return sum(review.seconds for review in self._reviews.values())

    def _save(self) -> None:
        self.record.seconds = trio.current_time() - self._zero - self._seconds_in_reviews()
        self.folder.save(self.record)

    def _subject_of(self, commit: PastCommit) -> str:
        return one_line(self.context.gateway.mask(commit.message).partition("\n")[0], 72)


def _total(reviews: Iterable[Review]) -> Usage:
    """Usage with no known price counts as free, and does not hide the price of the rest."""
    spent = (usage for review in reviews for usage in review.usage.values())
    return sum((attrs.evolve(usage, cost_usd=usage.cost_usd or 0.0) for usage in spent), Usage())
