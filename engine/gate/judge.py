"""Asks one judge for its verdict on a change."""

import posixpath
from functools import partial

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import hide_agent_settings, outside_failure
from engine.gate.context import JobContext
from engine.gate.diff import LARGEST_DIFF
from engine.gate.judge_files import judges_checkout, starts_programs
from engine.gate.judge_input import FollowUp, judge_input
from engine.gate.submission import Submission
from engine.journal.events import Finding, Verdict
from engine.journal.failures import Failure
from engine.text import listing
from engine.workspace.checkout import Checkout
from engine.workspace.workspace import Workspace
from workers import Outcome, may_run_commands


async def ask_judge(
    context: JobContext, judge: ResolvedRole, submission: Submission
) -> Verdict | Failure:
    """Record and return the judge's verdict. One that gives none is asked once more, afresh."""
    can_read_files = judge.has_tools and not judge.is_command
    if submission.diff is None and not can_read_files:
        size = f"over {LARGEST_DIFF >> 20} MiB"
        return Failure("diff_too_large", f"the {judge.name} needs the whole diff, which is {size}")

    ask = partial(_ask, context, judge, submission)
    answer = await ask(FollowUp())
    if isinstance(answer, str):
        answer = await ask(FollowUp(lapse=answer))
    if isinstance(answer, str):
        reason = f"the {judge.name} was asked twice, and gave no verdict: {answer}"
        return Failure("no_verdict", reason)
    if isinstance(answer, Failure):
        return answer

    if _should_have_run(judge, answer):
        again = await ask(FollowUp(ran_nothing=True))
        answer = again if isinstance(again, Verdict) else answer
    answer = await _with_paths_from_top(context, answer)
    await context.recorder.record(answer)
    return answer


async def _with_paths_from_top(context: JobContext, verdict: Verdict) -> Verdict:
    """A judge starts in `workdir`, and may name a file from there though it is told not to."""
    workdir = context.mission.workdir
    if workdir == "." or not verdict.findings:
        return verdict
    files = await context.store.files(verdict.commit)

    def placed(finding: Finding) -> Finding:
        if not finding.file or posixpath.normpath(finding.file) in files:
            return finding
        below = posixpath.normpath(posixpath.join(workdir, finding.file))
        return attrs.evolve(finding, file=below) if below in files else finding

    return attrs.evolve(verdict, findings=tuple(map(placed, verdict.findings)))


def _should_have_run(judge: ResolvedRole, verdict: Verdict) -> bool:
    """Return whether a confirmer passed the software without trying it, although it could have."""
    is_untried_pass = verdict.verdict == "pass" and verdict.ran is False
    could_run = judge.has_tools and judge.uses_model and may_run_commands(judge.agent)
    return judge.kind == "confirmer" and is_untried_pass and could_run


async def _ask(
    context: JobContext, judge: ResolvedRole, submission: Submission, follow_up: FollowUp
) -> Verdict | Failure | str:
    """Return one session's verdict, what stopped it from outside, or else why it gave none."""
    session, outcome = await _run_session(context, judge, submission, follow_up)
    if failure := outside_failure(judge, outcome):
        return failure
    if outcome.status != "completed" or outcome.answer is None:
        return outcome.reason
    gate = submission.gate
    return Verdict(
        task=gate.task,
        session=session,
        role="confirmer" if judge.kind == "confirmer" else "validator",
        judge=judge.name,
        attempt=gate.attempt,
        commit=gate.commit,
        model=judge.model,
        ran=None if judge.is_command else outcome.commands > 0,
        **submission.question.read(outcome.answer),
    )


async def _run_session(
    context: JobContext, judge: ResolvedRole, submission: Submission, follow_up: FollowUp
) -> tuple[str, Outcome]:
    """Return the session's id and outcome. A pass after editing tracked files is no answer."""
    gate, workspace, question = submission.gate, context.workspace, submission.question
    run = partial(
        context.sessions.run,
        judge,
        task=gate.task,
        attempt=gate.attempt,
        system=render("judge-system", role=judge, old_packages=starts_programs(judge.agent)),
        prompt=await judge_input(context, judge, submission, follow_up),
        answer=question.answer(has_tools=judge.has_tools),
    )
    if not judge.has_tools:
        return await run(None)

    async with judges_checkout(workspace, context.recorder, judge, gate, context.trusted) as whole:
        checkout = await hide_agent_settings(workspace, judge, whole)
        session, outcome = await run(checkout)
        passed = outcome.answer is not None and question.read(outcome.answer)["verdict"] == "pass"
        edited = await _tracked_edits(workspace, checkout) if passed else []
    if not edited:
        return session, outcome
    reason = f"its pass is not valid, because it changed tracked files: {listing(edited)}"
    context.recorder.warn(f"The {judge.name} was asked again: {reason}")
    return session, attrs.evolve(outcome, answer=None, reason=reason)


async def _tracked_edits(workspace: Workspace, checkout: Checkout) -> list[str]:
    tree = await workspace.snapshot_changes(checkout)
    changes = await workspace.store.changes(checkout.tree, tree)
    return [change.path for change in changes if change.old]
