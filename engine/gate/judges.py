"""The last steps of the gate: validators side by side, then the confirmer alone and blind."""

import json
from collections.abc import Sequence
from typing import Any

import attrs

from engine.briefing.sections import for_judge
from engine.gate.diff import LARGEST_DIFF
from engine.gate.judge_files import judges_checkout, starts_programs
from engine.gate.prompts import render
from engine.gate.subject import Ruling, Subject
from engine.gate.verdicts import VERDICT, describe, read_verdict
from engine.preflight.cast import Part
from engine.run.codec import plain
from engine.run.events import CheckEnded, Verdict
from engine.run.sessions import FINAL, fit_for, ruling_for, run_session
from engine.run.site import Site
from engine.text import listing, one_line
from engine.workspace.store import Change
from sandbox import open_nursery
from workers import Outcome, Usage, context_limit, estimate_tokens

# A judge with tools needs the rest of its context for what it reads.
_SHARE_FOR_PROMPT = 0.6
_ASSUMED_CONTEXT = 128_000
_MOST_LISTED = 300


@attrs.frozen
class Dossier:
    """All that a judge is shown. Neither the worker's account nor any verdict is in it."""

    subject: Subject
    changes: Sequence[Change]
    diff: str | None  # None when it is too large to hold
    checks: Sequence[CheckEnded]
    notes: Sequence[str]


async def judge(site: Site, dossier: Dossier) -> Ruling:
    for panel in (site.cast.validators, (site.cast.confirmer,) if site.cast.confirmer else ()):
        if (ruling := await _convene(site, panel, dossier)).status != "passed":
            return ruling
    return Ruling("passed")


async def _convene(site: Site, panel: Sequence[Part], dossier: Dossier) -> Ruling:
    answers: dict[str, Verdict | Ruling] = {}

    async def ask(part: Part) -> None:
        answers[part.name] = dossier.subject.verdicts.get(part.name) or await _ask(
            site, part, dossier
        )

    async with open_nursery() as nursery:
        for part in panel:
            nursery.start_soon(ask, part)
    ordered = [answers[part.name] for part in panel]
    if fails := [a for a in ordered if isinstance(a, Verdict) and a.verdict == "fail"]:
        overruled = fails[0].role == "confirmer" and site.cast.validators
        said = "overruled the pass" if overruled else "failed it"
        feedback = [
            "\n- ".join(
                [f"The {v.judge} failed the change: {v.summary}", *map(describe, v.findings)]
            )
            for v in fails
        ]
        summary = one_line(site.gateway.mask(fails[0].summary), 400)
        reason = f"the {fails[0].judge} {said}: {summary}"
        return Ruling("failed", reason, "\n\n".join(feedback), "\n".join(feedback))
    lapses = [answer for answer in ordered if isinstance(answer, Ruling)]
    return min(lapses, key=lambda lapse: lapse.status != "budget", default=Ruling("passed"))


async def _ask(site: Site, part: Part, dossier: Dossier) -> Verdict | Ruling:
    """One judge's verdict, from at most two fresh sessions."""
    subject, lapse = dossier.subject, ""
    if dossier.diff is None and (part.agent.backend == "command" or not part.has_tools):
        size = f"over {LARGEST_DIFF >> 20} MiB"
        return Ruling("unverified", f"the {part.name} needs the whole diff, which is {size}")
    for _ in range(2):
        session, outcome = await _sit(site, part, dossier, lapse)
        if stop := ruling_for(part, outcome):
            return stop
        if outcome.status == "completed" and outcome.answer is not None:
            verdict = Verdict(
                task=subject.task,
                session=session,
                role="confirmer" if part.role == "confirmer" else "validator",
                judge=part.name,
                attempt=subject.attempt,
                commit=subject.commit,
                model=part.model,
                **read_verdict(outcome.answer),
            )
            await site.recorder.record(verdict)
            return verdict
        lapse = outcome.reason
    return Ruling("unverified", f"the {part.name} was asked twice, and gave no verdict: {lapse}")


async def _sit(site: Site, part: Part, dossier: Dossier, lapse: str) -> tuple[str, Outcome]:
    subject = dossier.subject
    asking: dict[str, Any] = {
        "task": subject.task,
        "attempt": subject.attempt,
        "system": render("judge-system", part=part, old_packages=starts_programs(part.agent)),
        "prompt": await _prompt(site, part, dossier, lapse),
        "answer": VERDICT,
    }
    if not part.has_tools:
        return await run_session(site, part, None, **asking)

    async with judges_checkout(site, part, subject) as whole:
        checkout = await fit_for(site, part, whole)
        session, outcome = await run_session(site, part, checkout, **asking)
        if outcome.answer is None or read_verdict(outcome.answer)["verdict"] == "fail":
            return session, outcome
        left = await site.store.changes(checkout.tree, await site.workspace.work_in(checkout))
    if edited := [change.path for change in left if change.old]:
        reason = f"its pass is not valid, because it changed tracked files: {listing(edited)}"
        site.recorder.warn(f"The {part.name} was asked again: {reason}")
        return session, attrs.evolve(outcome, answer=None, reason=reason)
    return session, outcome


async def _prompt(site: Site, part: Part, dossier: Dossier, lapse: str) -> str:
    subject = dossier.subject
    if part.agent.backend == "command":
        shown = ("name", "status", "reason", "exit_code", "tests", "flaky")
        extras = {"notes": list(dossier.notes), "instructions": part.instructions}
        return json.dumps(
            {
                "goal": site.mission.goal,
                "task": subject.task or FINAL,
                "prompt": subject.prompt,
                "base": subject.parent,
                "commit": subject.commit,
                "diff": dossier.diff,
                "checks": [{key: getattr(c, key) for key in shown} for c in dossier.checks],
                "worker": subject.worker or {"exit": 0, "turns": 0, "usage": plain(Usage())},
                **{key: value for key, value in extras.items() if value},
            }
        )
    values = {"goal": site.mission.goal, "dossier": dossier, "subject": subject, "lapse": lapse}
    values["briefing"] = await for_judge(site, part, subject, dossier.checks)
    paths = [one_line(site.gateway.mask(change.path)) for change in dossier.changes]
    files = listing(paths, _MOST_LISTED)
    by_list = render("judge", files=files, **values)
    if dossier.diff is None:
        return by_list
    whole = render("judge", files=None, **values)
    room = (context_limit(part.agent) or _ASSUMED_CONTEXT) * _SHARE_FOR_PROMPT
    # A judge without tools is sent it all, or refused by the gateway. Nothing is ever cut.
    if not part.has_tools or estimate_tokens(whole) <= room:
        return whole
    return min(whole, by_list, key=len)
