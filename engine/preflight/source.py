"""The mission that a run follows: read from a file, from a git ref, or from the run's own copy."""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.files import file_name, write_whole
from engine.journal.events import ExtendedFile, Launch
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.preflight.review_files import ReviewFiles
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository
from missions import (
    Mission,
    MissionError,
    MissionFile,
    Role,
    decode_text,
    load_mission,
    parse_mission,
)
from workers import backend_names


@attrs.frozen
class MissionSource:
    mission: Mission
    data: bytes
    inputs: Mapping[str, str]
    origin: Origin
    # The content of the files that it names, where their own paths are not to be read.
    files: Mapping[Path, bytes] = attrs.Factory(dict)
    warnings: Sequence[str] = ()
    revisions: tuple[str, ...] = ()  # what a person has asked for since the first run
    earlier_files: tuple[str, ...] = ()  # the `own_files` as the run, and its parent, began

    @property
    def mission_files(self) -> tuple[MissionFile, ...]:
        """The mission's own file, and then those that it extends."""
        return MissionFile(self.mission.path, self.data), *self.mission.extended

    @property
    def digest(self) -> str:
        return _digest(self.data)

    @property
    def extended(self) -> tuple[ExtendedFile, ...]:
        return tuple(
            ExtendedFile(path=str(placed(file.path)), digest=_digest(file.data))
            for file in self.mission.extended
        )

    def differs_from(self, launch: Launch) -> bool:
        now, then = ([file.digest for file in each.extended] for each in (self, launch))
        return self.digest != launch.digest or now != then

    @property
    def own_files(self) -> tuple[str, ...]:
        """The mission's files in the repository, which no change may touch."""
        paths = [each for file in self.mission_files for each in (file.path, file.path.resolve())]
        # A link or a submodule on the way could be pointed at other files.
        folders = {folder for file in self.mission.extended for folder in file.path.parents}
        for folder in sorted(folders - {self.origin.top}):
            if folder.is_symlink() or (folder / ".git").exists():
                paths.append(folder)
        names = map(self.origin.relative, paths)
        return tuple(dict.fromkeys([*self.earlier_files, *filter(None, names)]))

    def save(self, folder: RunFolder, mask: Callable[[str], str]) -> None:
        """Copy into the run's folder all that `resume` will need of it."""
        patterns = self.mission.gateway.patterns
        for position, file in enumerate(self.mission_files):
            copy = _copy_of(folder, position)
            copy.parent.mkdir(exist_ok=True)
            write_whole(copy, _masked(file.data, partial(_mask_around, patterns, mask)))
        for path in named_files(self.mission):
            if path in self.files or path.is_file():
                folder.files.mkdir(exist_ok=True)
                content = self.files[path] if path in self.files else path.read_bytes()
                write_whole(self._copy_in(folder, path), _masked(content, mask))

    def resume_warnings(self, folder: RunFolder, mask: Callable[[str], str]) -> list[str]:
        """Say so if masking took from the run's folder something that a resume will need."""
        kept = {name: mask(value) for name, value in self.inputs.items()}
        if kept != self.inputs:
            try:
                mission = self.mission
                _ensure_inputs_serve(parse(self.data, mission.path, kept, mission.extended))
            except (Refusal, MissionError):
                return [
                    "An input holds a secret that a command needs, and the run's folder does not "
                    "keep it, so this run cannot be resumed. Pass secrets through `sandbox.env`."
                ]
        return [
            f"{file.path} holds a secret, such as a password in a URL, which the run's "
            "copy of it lacks. Keep the file unchanged, since `engine resume` will need it, or "
            "pass the secret through `sandbox.env`."
            for position, file in enumerate(self.mission_files)
            if _copy_of(folder, position).read_bytes() != file.data
        ]

    def edit_warnings(self, folder: RunFolder, mask: Callable[[str], str]) -> list[str]:
        """Say so if a file of the mission has changed, since the run goes on with its own copy."""
        kept = {file.path: file.data for file in self.mission_files}
        for path in named_files(self.mission):
            if (copy := self._copy_in(folder, path)).is_file():
                kept[path] = copy.read_bytes()
        words = ["engine", "revise", str(folder.path), "--mission", str(self.mission.path)]
        return [
            f"{path} has changed, and this run goes on with it as it was. "
            f"To use it: {shlex.join(words)}"
            for path, data in kept.items()
            if _has_changed(path, data, mask)
        ]

    def save_pinned(self, folder: RunFolder) -> None:
        """Write out the files that came from a git ref, so that `locate` finds them."""
        for path, content in self.files.items():
            folder.files.mkdir(exist_ok=True)
            write_whole(self._copy_in(folder, path), content)

    def locate(self, folder: RunFolder, path: Path) -> Path:
        """A file that the mission names: the run's copy once there is one."""
        is_named = path in named_files(self.mission)
        return copy if is_named and (copy := self._copy_in(folder, path)).exists() else path

    def _copy_in(self, folder: RunFolder, path: Path) -> Path:
        """By its position, which is the same wherever the mission and the repository now are."""
        position = list(named_files(self.mission)).index(path)
        return folder.files / f"{position}-{file_name(path.stem)}{path.suffix}"


def all_roles(mission: Mission) -> list[Role]:
    roles, own = mission.roles, (role for task in mission.tasks for role in task.ladder)
    everyone = (*roles.ladder, roles.planner, roles.confirmer, *roles.validators, *own)
    return [role for role in everyone if isinstance(role, Role)]


def named_files(mission: Mission) -> Iterator[Path]:
    scripts = (role.script for role in all_roles(mission))
    yield from dict.fromkeys(filter(None, (*scripts, *mission.context)))


async def from_file(file: Path, inputs: Mapping[str, str]) -> MissionSource:
    mission = load_mission(file, inputs=inputs, backends=backend_names)
    return MissionSource(mission, file.read_bytes(), inputs, await _origin_of(mission))


async def for_review(file: Path, inputs: Mapping[str, str], revision: str) -> MissionSource:
    """What lies inside the repository is read from the revision, out of the author's reach."""
    here = await Repository.holding(Path.cwd())
    # Known before any file is opened: the author could have made it a link that leads outside.
    local = Origin(here.top, here) if here else None
    known = [local] if local else []
    reader = ReviewFiles(revision)
    data, mission = await reader.read_mission(file, inputs, known)
    origin = await _origin_to_review(mission, local)
    if local is None or local.top != origin.top:
        data, mission = await reader.read_mission(file, inputs, [*known, origin])
    inside = [path for path in named_files(mission) if origin.relative(path)]
    files = {path: await reader.read(origin, path) for path in inside}
    return MissionSource(mission, data, inputs, origin, files, reader.warnings)


async def _origin_to_review(mission: Mission, local: Origin | None) -> Origin:
    """A mission that names no repository, and lies in no other, means the one that we are in."""
    if local is None or mission.repo:
        return await _origin_of(mission)
    if local.relative(mission.path):
        return local
    origin = await _origin_of(mission)
    return origin if origin.repository else local


async def for_resume(folder: RunFolder, state: RunState, repo: Path | None) -> MissionSource:
    origin = await find_origin(state, repo)
    files = [
        MissionFile(path, _as_launched(_copy_of(folder, position), path, digest))
        for position, (path, digest) in enumerate(_launched_files(state, origin))
    ]
    source = _from_files(files, state, origin)
    _ensure_inputs_serve(source.mission)
    return source


def from_copies(folder: RunFolder, state: RunState, origin: Origin) -> MissionSource:
    """Return the mission as the run's folder has it, where its secrets are masked."""
    files = [
        MissionFile(path, _copy_of(folder, position).read_bytes())
        for position, (path, _) in enumerate(_launched_files(state, origin))
    ]
    return _from_files(files, state, origin)


def _from_files(files: Sequence[MissionFile], state: RunState, origin: Origin) -> MissionSource:
    (own, *extended), launch, parent = files, state.started.launch, state.started.parent
    return MissionSource(
        parse(own.data, own.path, launch.inputs, extended),
        own.data,
        launch.inputs,
        origin,
        revisions=state.revisions,
        earlier_files=(*(parent.missions if parent else ()), *launch.own_files),
    )


def _launched_files(state: RunState, origin: Origin) -> Iterator[tuple[Path, str]]:
    """Yield each of the `mission_files`, in whichever clone now serves the run, and its digest."""
    launch, first_top = state.started.launch, Path(state.started.repo)
    for file in (ExtendedFile(path=launch.mission, digest=launch.digest), *launch.extended):
        path = Path(file.path)
        if path.is_relative_to(first_top):
            path = origin.top / path.relative_to(first_top)
        yield path, file.digest


def _as_launched(copy: Path, original: Path, digest: str) -> bytes:
    """The copy is masked. If that changed it, the secret must come from the file itself."""
    for data in (file.read_bytes() for file in (copy, original) if file.is_file()):
        if _digest(data) == digest:
            return data
    raise Refusal(
        f"{copy} is not the mission that this run began with: it was edited, or a secret "
        f"in it was masked. Put the original back at {original}, or start a new run."
    )


def _copy_of(folder: RunFolder, position: int) -> Path:
    """Where the run keeps one of the `mission_files`."""
    return folder.files / f"extended-{position}.yaml" if position else folder.mission


def _has_changed(path: Path, kept: bytes, mask: Callable[[str], str]) -> bool:
    """What was kept may be masked. A file that has gone is no change, as on another machine."""
    try:
        content = path.read_bytes() if path.is_file() else kept
    except OSError:
        return False
    return content != kept and _masked(content, mask) != kept


async def clone_here(state: RunState) -> Path | None:
    """Someone who stands in a clone of the run's repository means that one."""
    here, base = await Repository.holding(Path.cwd()), state.started.origin
    return here.top if here and base and await here.resolve(base) else None


async def find_origin(state: RunState, repo: Path | None) -> Origin:
    """The run's repository: as named, else where it was, else the one that we are in."""
    started = state.started
    if repo is not None and not repo.is_dir():
        raise Refusal(f"--repo {repo} is not a folder.")
    if started.plain:
        return Origin((repo or Path(state.repo)).resolve(), None)
    for folder in [repo] if repo else [Path(state.repo), Path.cwd()]:
        repository = await Repository.holding(folder) if folder.is_dir() else None
        if repository and (started.origin is None or await repository.resolve(started.origin)):
            return Origin(repository.top, repository)
    raise Refusal(
        f"Found no repository with the run's base {(started.origin or '')[:12]} at "
        f"{repo or state.repo}. Name a clone that has it with --repo, or fetch that commit."
    )


def parse(
    data: bytes, path: Path, inputs: Mapping[str, str], extended: Sequence[MissionFile]
) -> Mission:
    """Load a mission again. It reads no file."""
    return parse_mission(data, path, inputs=inputs, backends=backend_names, extended=extended)


def placed(path: Path) -> Path:
    """Return a file's full path. A link is not followed, since paths start from its own folder."""
    return path.parent.resolve() / path.name


async def _origin_of(mission: Mission) -> Origin:
    if mission.repo is None:
        folder = mission.path.parent.resolve()
        repository = await Repository.holding(folder)
        return Origin(repository.top if repository else folder, repository)
    if not mission.repo.is_dir():
        raise MissionError([mission.fault(("repo",), f"{mission.repo} is not a folder")])
    return Origin(mission.repo.resolve(), await Repository.at(mission.repo))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _ensure_inputs_serve(mission: Mission) -> None:
    """The journal's inputs are masked. That is how a model would see them, but not a command."""
    tasks = tuple(attrs.evolve(task, prompt="") for task in mission.tasks)
    acted_on = repr(attrs.evolve(mission, goal="", extends=(), inputs={}, tasks=tasks))
    for name, value in mission.inputs.items():
        if any(placeholder in acted_on for placeholder in re.findall(r"\[masked:[^]]*]", value)):
            raise Refusal(
                f"The input `{name}` held a secret, which the run's folder does not keep, and a "
                "command needs it. Start a new run, and pass secrets through `sandbox.env`."
            )


def _masked(content: bytes, mask: Callable[[str], str]) -> bytes:
    """Mask a file's text in its own encoding, and then whatever its bytes hold as UTF-8."""
    text, encoding = decode_text(content, "replace")
    masked = mask(text)
    if masked != text and not encoding.startswith("utf-8"):
        content = masked.encode(encoding)
    return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _mask_around(patterns: Sequence[str], mask: Callable[[str], str], text: str) -> str:
    """A pattern often matches its own line of the file. Only a literal one is a secret itself."""
    patterns = [pattern for pattern in patterns if re.search(r"[\\\[*+?{(|]", pattern)]
    if not patterns:
        return mask(text)
    spellings = (re.escape(each) for p in patterns for each in (json.dumps(p)[1:-1], p))
    pieces = re.split(f"({'|'.join(spellings)})", text)
    return "".join(piece if number % 2 else mask(piece) for number, piece in enumerate(pieces))
