"""What a judge is told: a prompt for a model, or one JSON object for a program."""

import json
from functools import partial

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.gate import findings
from engine.gate.context import JobContext
from engine.gate.submission import Submission
from engine.journal.codec import plain
from engine.journal.events import FINAL
from engine.journal.findings import EarlierFinding
from engine.text import listing, one_line
from engine.waivers.showing import for_a_program, for_a_prompt
from workers import Usage, context_limit, estimate_tokens

_SHARE_FOR_PROMPT = 0.6  # a judge with tools needs the rest of its context for what it reads
_ASSUMED_CONTEXT = 128_000
_MOST_LISTED = 300


@attrs.frozen(kw_only=True)
class FollowUp:
    """Why the judge is asked about this commit again, if it is."""

    lapse: str = ""  # why its last session gave no verdict
    ran_nothing: bool = False


async def judge_input(
    context: JobContext, judge: ResolvedRole, submission: Submission, follow_up: FollowUp
) -> str:
    if judge.is_command:
        return _command_input(context.goal, judge, submission)
    return await _prompt(context, judge, submission, follow_up)


def _findings_for(judge: ResolvedRole, submission: Submission) -> list[EarlierFinding]:
    """A confirmer gets only its own, so that it stays blind to the validators."""
    if judge.kind == "confirmer":
        return [each for each in submission.earlier_findings if each.judge == judge.name]
    return submission.earlier_findings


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
        "criteria": plain(gate.criteria),
        "messages": gate.messages,
        "waivers": [for_a_program(waiver) for waiver in submission.waivers],
        "earlier_findings": list(map(findings.for_a_program, _findings_for(judge, submission))),
    }
    optional = {"notes": submission.notes, "instructions": judge.instructions}
    return json.dumps(fields | {key: value for key, value in optional.items() if value})


async def _prompt(
    context: JobContext, judge: ResolvedRole, submission: Submission, follow_up: FollowUp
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
        goal=context.goal,
        submission=submission,
        gate=gate,
        briefing=briefing,
        waivers=for_a_prompt(submission.waivers),
        findings=findings.for_a_prompt(_findings_for(judge, submission)),
        follow_up=follow_up,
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
