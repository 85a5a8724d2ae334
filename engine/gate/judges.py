"""The last steps of the gate: validators side by side, then the confirmer alone and blind."""

import json
from collections.abc import Sequence
from typing import Any

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import FINAL, hide_agent_settings, ruling_for, run_session
from engine.briefing.sections import for_judge
from engine.gate.context import JobContext
from engine.gate.diff import LARGEST_DIFF
from engine.gate.input import GateInput, Ruling
from engine.gate.judge_files import judges_checkout, starts_programs
from engine.gate.verdicts import VERDICT, describe, read_verdict
from engine.journal.codec import plain
from engine.journal.events import CheckEnded, Verdict
from engine.text import listing, one_line
from engine.workspace.store import Change
from sandbox import open_nursery
from workers import Outcome, Usage, context_limit, estimate_tokens

# A judge with tools needs the rest of its context for what it reads.
_SHARE_FOR_PROMPT = 0.6
_ASSUMED_CONTEXT = 128_000
_MOST_LISTED = 300


@attrs.frozen
class JudgeInput:
    """All that a judge is shown. Neither the worker's account nor any verdict is in it."""

    gate: GateInput
    changes: Sequence[Change]
    diff: str | None  # None when it is too large to hold
    checks: Sequence[CheckEnded]
    notes: Sequence[str]


async def judge(context: JobContext, dossier: JudgeInput) -> Ruling:
    for panel in (
        context.roles.validators,
        (context.roles.confirmer,) if context.roles.confirmer else (),
    ):
        if (ruling := await _convene(context, panel, dossier)).status != "passed":
            return ruling
    return Ruling("passed")


async def _convene(
    context: JobContext, panel: Sequence[ResolvedRole], dossier: JudgeInput
) -> Ruling:
    answers: dict[str, Verdict | Ruling] = {}

    async def ask(role: ResolvedRole) -> None:
        answers[role.name] = dossier.gate.verdicts.get(role.name) or await _ask(
            context, role, dossier
        )

    async with open_nursery() as nursery:
        for role in panel:
            nursery.start_soon(ask, role)
    ordered = [answers[role.name] for role in panel]
    if fails := [a for a in ordered if isinstance(a, Verdict) and a.verdict == "fail"]:
        overruled = fails[0].role == "confirmer" and context.roles.validators
        said = "overruled the pass" if overruled else "failed it"
        feedback = [
            "\n- ".join(
                [f"The {v.judge} failed the change: {v.summary}", *map(describe, v.findings)]
            )
            for v in fails
        ]
        summary = one_line(context.gateway.mask(fails[0].summary), 400)
        reason = f"the {fails[0].judge} {said}: {summary}"
        return Ruling("failed", reason, "\n\n".join(feedback), "\n".join(feedback))
    lapses = [answer for answer in ordered if isinstance(answer, Ruling)]
    return min(lapses, key=lambda lapse: lapse.status != "budget", default=Ruling("passed"))


async def _ask(context: JobContext, role: ResolvedRole, dossier: JudgeInput) -> Verdict | Ruling:
    """One judge's verdict, from at most two fresh sessions."""
    gate, lapse = dossier.gate, ""
    if dossier.diff is None and (role.agent.backend == "command" or not role.has_tools):
        size = f"over {LARGEST_DIFF >> 20} MiB"
        return Ruling("unverified", f"the {role.name} needs the whole diff, which is {size}")
    for _ in range(2):
        session, outcome = await _sit(context, role, dossier, lapse)
        if stop := ruling_for(role, outcome):
            return stop
        if outcome.status == "completed" and outcome.answer is not None:
            verdict = Verdict(
                task=gate.task,
                session=session,
                role="confirmer" if role.kind == "confirmer" else "validator",
                judge=role.name,
                attempt=gate.attempt,
                commit=gate.commit,
                model=role.model,
                **read_verdict(outcome.answer),
            )
            await context.recorder.record(verdict)
            return verdict
        lapse = outcome.reason
    return Ruling("unverified", f"the {role.name} was asked twice, and gave no verdict: {lapse}")


async def _sit(
    context: JobContext, role: ResolvedRole, dossier: JudgeInput, lapse: str
) -> tuple[str, Outcome]:
    gate = dossier.gate
    asking: dict[str, Any] = {
        "task": gate.task,
        "attempt": gate.attempt,
        "system": render("judge-system", role=role, old_packages=starts_programs(role.agent)),
        "prompt": await _prompt(context, role, dossier, lapse),
        "answer": VERDICT,
    }
    if not role.has_tools:
        return await run_session(context, role, None, **asking)

    async with judges_checkout(context, role, gate) as whole:
        checkout = await hide_agent_settings(context, role, whole)
        session, outcome = await run_session(context, role, checkout, **asking)
        if outcome.answer is None or read_verdict(outcome.answer)["verdict"] == "fail":
            return session, outcome
        left = await context.store.changes(
            checkout.tree, await context.workspace.snapshot_changes(checkout)
        )
    if edited := [change.path for change in left if change.old]:
        reason = f"its pass is not valid, because it changed tracked files: {listing(edited)}"
        context.recorder.warn(f"The {role.name} was asked again: {reason}")
        return session, attrs.evolve(outcome, answer=None, reason=reason)
    return session, outcome


async def _prompt(context: JobContext, role: ResolvedRole, dossier: JudgeInput, lapse: str) -> str:
    gate = dossier.gate
    if role.agent.backend == "command":
        shown = ("name", "status", "reason", "exit_code", "tests", "flaky")
        extras = {"notes": list(dossier.notes), "instructions": role.instructions}
        return json.dumps(
            {
                "goal": context.mission.goal,
                "task": gate.task or FINAL,
                "prompt": gate.prompt,
                "base": gate.parent,
                "commit": gate.commit,
                "diff": dossier.diff,
                "checks": [{key: getattr(c, key) for key in shown} for c in dossier.checks],
                "worker": gate.worker or {"exit": 0, "turns": 0, "usage": plain(Usage())},
                **{key: value for key, value in extras.items() if value},
            }
        )
    values = {"goal": context.mission.goal, "dossier": dossier, "subject": gate, "lapse": lapse}
    values["briefing"] = await for_judge(context, role, gate, dossier.checks)
    paths = [one_line(context.gateway.mask(change.path)) for change in dossier.changes]
    files = listing(paths, _MOST_LISTED)
    by_list = render("judge", files=files, **values)
    if dossier.diff is None:
        return by_list
    whole = render("judge", files=None, **values)
    room = (context_limit(role.agent) or _ASSUMED_CONTEXT) * _SHARE_FOR_PROMPT
    # A judge without tools is sent it all, or refused by the gateway. Nothing is ever cut.
    if not role.has_tools or estimate_tokens(whole) <= room:
        return whole
    return min(whole, by_list, key=len)
