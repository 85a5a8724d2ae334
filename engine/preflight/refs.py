"""Chooses the refs that a run's checkouts have, and keeps them in its folder for `resume`."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

import attrs

from engine.errors import Refusal
from engine.files import write_whole
from engine.journal.folder import RunFolder
from engine.text import listing
from engine.workspace.history import History
from engine.workspace.holdout import Holdout
from engine.workspace.origin import Origin
from engine.workspace.refs import Refs, short_name
from engine.workspace.store import Store
from missions import Mission

_FILE = "refs.json"


@attrs.frozen
class RefChooser:
    """Narrows `store.refs`, which begin as the repository has them now."""

    origin: Origin
    store: Store
    mission: Mission
    base: str
    warn: Callable[[str], None]

    async def choose(
        self, folder: RunFolder, secrets: Sequence[str], holdouts: Iterable[Holdout]
    ) -> None:
        store, kept = self.store, folder.files / _FILE
        if self.origin.repository is None:
            return
        if kept.exists():
            store.refs = Refs(**json.loads(kept.read_bytes()))
            await self._leave_out_absent()
        else:
            await self._leave_out_revealing(secrets, holdouts)
            kept.parent.mkdir(exist_ok=True)
            write_whole(kept, json.dumps(attrs.asdict(store.refs)).encode())
        for name in self._named_by_checks():
            await self.origin.fetch_files(store, store.refs.targets[name])

    async def _leave_out_absent(self) -> None:
        targets = self.store.refs.targets
        present = await self.store.present(targets.values())
        self._leave_out(
            [name for name, target in targets.items() if target not in present],
            "this clone lacks the commits that they had when the run began",
            "Fetch them, or name the first clone with --repo.",
        )

    async def _leave_out_revealing(
        self, secrets: Sequence[str], holdouts: Iterable[Holdout]
    ) -> None:
        history = History(self.store, self.base)
        if secrets and await history.holds_text(secrets, self.store.refs.targets.values()):
            # What the base shows to everyone is no reason to hide a branch.
            unknown = [secret for secret in secrets if not await history.base_holds(secret)]
            self._leave_out(
                await self._refs_where(partial(history.holds_text, unknown)),
                "their history holds a key or a masked value",
                "Remove it from that history.",
            )
        contents = [file.content for each in holdouts for file in each.files.values()]
        if blobs := history.names_of(filter(bytes.strip, contents)):
            self._leave_out(
                await self._refs_where(partial(history.holds_blob, blobs)),
                "their history holds held-out files",
                "Keep those files out of the repository, where a worker could still dig them up.",
            )

    async def _refs_where(self, holds: Callable[[Sequence[str]], Awaitable[bool]]) -> list[str]:
        """Find by halving, since a repository may have thousands of refs."""
        targets = self.store.refs.targets
        found, groups = set(), [sorted(set(targets.values()))]
        for group in groups:  # grows by the halves of each that holds it
            if not group or not await holds(group):
                continue
            if len(group) == 1:
                found.update(group)
            else:
                groups += (group[: len(group) // 2], group[len(group) // 2 :])
        return [name for name, target in targets.items() if target in found]

    def _leave_out(self, names: Sequence[str], why: str, remedy: str) -> None:
        if not names:
            return
        # Behind a pipe, a check that lacks its ref would pass with nothing checked.
        if needed := sorted(self._named_by_checks().intersection(names)):
            raise Refusal(
                f"A check names refs that checkouts cannot have, since {why}: "
                f"{_listed(needed)}. {remedy}"
            )
        self.warn(f"Checkouts lack these refs, since {why}: {_listed(names)}. {remedy}")
        self.store.refs = self.store.refs.without(set(names))

    def _named_by_checks(self) -> set[str]:
        mission = self.mission
        checks = (*mission.checks, *(check for task in mission.tasks for check in task.checks))
        return self.store.refs.named_in("\n".join(check.run.text for check in checks))


def _listed(refs: Sequence[str]) -> str:
    return listing([short_name(ref) for ref in refs])
