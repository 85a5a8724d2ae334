"""Asks one judge for its verdict on a change."""

import json
from functools import partial

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import FINAL, hide_agent_settings, outside_failure
from engine.gate.context import JobContext
from engine.gate.diff import LARGEST_DIFF
from engine.gate.judge_files import judges_checkout, starts_programs
from engine.gate.submission import Submission
from engine.gate.verdicts import VERDICT, VERDICT_WITH_RULINGS, read_verdict
from engine.journal.codec import plain
from engine.journal.events import Verdict
from engine.journal.failures import Failure
from engine.text import listing, one_line
from engine.waivers.showing import for_a_program, for_a_prompt
from engine.workspace.checkout import Checkout
from engine.workspace.workspace import Workspace
from workers import Outcome, Usage, context_limit, estimate_tokens

_SESSIONS = 2
_SHARE_FOR_PROMPT = 0.6  # a judge with tools needs the rest of its context for what it reads
_ASSUMED_CONTEXT = 128_000
_MOST_LISTED = 300


async def ask_judge(
    context: JobContext, judge: ResolvedRole, submission: Submission
) -> Verdict | Failure:
    """Record and return the judge's verdict. One that gives none is asked once more, afresh."""
    gate = submission.gate
    can_read_files = judge.has_tools and not judge.is_command
    if submission.diff is None and not can_read_files:
        size = f"over {LARGEST_DIFF >> 20} MiB"
        return Failure("diff_too_large", f"the {judge.name} needs the whole diff, which is {size}")
    lapse = ""
    for _ in range(_SESSIONS):
        session, outcome = await _run_session(context, judge, submission, lapse)
        if failure := outside_failure(judge, outcome):
            return failure
        if outcome.status == "completed" and outcome.answer is not None:
            verdict = Verdict(
                task=gate.task,
                session=session,
                role="confirmer" if judge.kind == "confirmer" else "validator",
                judge=judge.name,
                attempt=gate.attempt,
                commit=gate.commit,
                model=judge.model,
                **read_verdict(outcome.answer, submission.waivers_for_judges),
            )
            await context.recorder.record(verdict)
            return verdict
        lapse = outcome.reason
    return Failure("no_verdict", f"the {judge.name} was asked twice, and gave no verdict: {lapse}")


async def _run_session(
    context: JobContext, judge: ResolvedRole, submission: Submission, lapse: str
) -> tuple[str, Outcome]:
    """Return the session's id and outcome. A pass after editing tracked files is no answer."""
    gate, workspace = submission.gate, context.workspace
    if judge.is_command:
        prompt = _command_input(context.mission.goal, judge, submission)
    else:
        prompt = await _prompt(context, judge, submission, lapse)
    run = partial(
        context.sessions.run,
        judge,
        task=gate.task,
        attempt=gate.attempt,
        system=render("judge-system", role=judge, old_packages=starts_programs(judge.agent)),
        prompt=prompt,
        answer=VERDICT_WITH_RULINGS if submission.waivers_for_judges else VERDICT,
    )
    if not judge.has_tools:
        return await run(None)

    async with judges_checkout(workspace, context.recorder, judge, gate, context.trusted) as whole:
        checkout = await hide_agent_settings(workspace, judge, whole)
        session, outcome = await run(checkout)
        passed = outcome.answer is not None and read_verdict(outcome.answer)["verdict"] == "pass"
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


def _command_input(goal: str, judge: ResolvedRole, submission: Submission) -> str:
    gate = submission.gate
    shown = ("name", "status", "reason", "exit_code", "tests", "flaky")
    fields = {
        "goal": goal,
        "task": gate.task or FINAL,
        "prompt": gate.prompt,
        "base": gate.parent,
        "commit": gate.commit,
        "diff": submission.diff,
        "checks": [{key: getattr(check, key) for key in shown} for check in submission.checks],
        "worker": gate.worker or {"exit": 0, "turns": 0, "usage": plain(Usage())},
    }
    if gate.tests.waivers:
        fields["waivers"] = [for_a_program(waiver) for waiver in submission.waivers]
    optional = {"notes": submission.notes, "instructions": judge.instructions}
    return json.dumps(fields | {key: value for key, value in optional.items() if value})


async def _prompt(
    context: JobContext, judge: ResolvedRole, submission: Submission, lapse: str
) -> str:
    """Return a prompt with the whole diff or, if that is too long, with the list of its files.

    A diff is never cut. A judge without tools is sent it all, or refused by the gateway.
    """
    gate = submission.gate
    briefing = await context.briefer.for_judge(
        judge,
        task_prompt=gate.prompt,
        parent=gate.parent,
        tests=gate.tests,
        setup=gate.setup,
        checks=gate.checks,
        results=submission.checks,
    )
    write = partial(
        render,
        "judge",
        goal=context.mission.goal,
        submission=submission,
        gate=gate,
        briefing=briefing,
        waivers=for_a_prompt(submission.waivers),
        lapse=lapse,
    )
    paths = [one_line(context.gateway.mask(change.path)) for change in submission.changes]
    with_list = write(files=listing(paths, _MOST_LISTED))
    if submission.diff is None:
        return with_list
    with_diff = write(files=None)
    room = (context_limit(judge.agent) or _ASSUMED_CONTEXT) * _SHARE_FOR_PROMPT
    if not judge.has_tools or estimate_tokens(with_diff) <= room:
        return with_diff
    return min(with_diff, with_list, key=len)
