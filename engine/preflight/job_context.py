"""Builds the services that a run's jobs use."""

from engine.agents.sessions import SessionRunner
from engine.briefing.sections import Briefer
from engine.checks.checker import Checker
from engine.checks.runner import CheckRunner
from engine.gate.context import JobContext
from engine.journal.folder import RunFolder
from engine.journal.recorder import Recorder
from engine.preflight.prepare import Prepared
from workers import Gateway


def make_context(
    run: str,
    prepared: Prepared,
    gateway: Gateway,
    recorder: Recorder,
    folder: RunFolder | None = None,
) -> JobContext:
    """`folder` is the run's, where this machine has it."""
    workspace, base = prepared.workspace, prepared.base
    mission, roles = prepared.mission, prepared.roles
    runner = CheckRunner(
        workspace, base.commit, prepared.holdouts, recorder, folder.checks if folder else None
    )
    return JobContext(
        run=run,
        mission=mission,
        roles=roles,
        base=base.commit,
        trusted=base.trusted or base.commit,
        protected=prepared.protected,
        workspace=workspace,
        archive=prepared.archive,
        checker=Checker(workspace.store, runner, base.commit),
        sessions=SessionRunner(mission, roles, workspace.policies, gateway, recorder),
        briefer=Briefer(mission, roles, workspace, gateway, base.commit),
        gateway=gateway,
        recorder=recorder,
        revisions=prepared.source.revisions,
    )
