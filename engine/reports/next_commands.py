"""The commands to type next, for every report and for the answer to a person's message."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from engine.journal.events import Message
from engine.journal.folder import RunFolder
from engine.journal.grants import waivers_to_approve
from engine.journal.inbox import waiting_messages
from engine.journal.outcome import obstacles
from engine.journal.state import PLAN, RunState
from engine.reports import remedies
from engine.reports.evidence import changed_nothing
from engine.reports.provider_advice import last_endings, provider_advice
from engine.reports.questions import open_questions
from engine.text import counted, duration

_MOST_ASKED = 3  # tasks that get commands of their own


class NextCommand(NamedTuple):
    command: str  # it can be pasted into a shell
    purpose: str


@attrs.frozen
class Situation:
    """What decides the next commands."""

    state: RunState
    folder: RunFolder
    run: str  # names the run in a shell
    live: bool  # an engine holds the folder
    unread: tuple[Message, ...]  # those that wait in the inbox

    @classmethod
    def of(cls, state: RunState, folder: RunFolder, run: str, *, live: bool) -> "Situation":
        messages = (waiting.message for waiting in waiting_messages(folder))
        unread = tuple(each for each in messages if each and each.id not in state.messages)
        return cls(state, folder, run, live and state.ended is None, unread)

    def unread_answer(self, name: str) -> Message | None:
        """Return the approval or rejection that no engine has taken in yet."""
        answers = (each for each in self.unread if each.task == name and each.kind != "say")
        return next(answers, None)

    def has_unread_say(self, name: str) -> bool:
        return any(each.task == name and each.kind == "say" for each in self.unread)

    @property
    def waits_for_a_person(self) -> bool:
        return any(_commands_for_a_person(self))


def next_commands(now: Situation) -> list[NextCommand]:
    """Return the commands that will help. A resume is among them only if it can end in a pass."""
    state, run = now.state, now.run
    asked = list(_commands_for_a_person(now))
    if now.live:
        return [*asked, NextCommand(f"engine status {run} --watch", "follow it")]
    status, _ = state.standing(live=False)
    if status == "passed":
        return list(_after_a_pass(now))
    reading = list(_reading(now)) if status == "failed" or state.code == "context_limit" else []
    return _once_each([*reading, *asked, *_telling(now), *_going_on(now)])


def resume_command(now: Situation) -> NextCommand | None:
    """Return the resume with all the flags that it needs to pass, or None if it cannot."""
    state = now.state
    advice = provider_advice(state, now.folder)
    if remedies.needs_another_mission(state) or advice.resume is None:
        return None
    flags = _doubled_limits(state)
    if not _has_failure(now):
        return NextCommand(" ".join(["engine resume", now.run, *flags]), advice.resume)
    if state.is_review:
        return None  # Its commit cannot change.
    command = " ".join(["engine resume", now.run, "--retry-failed", *flags])
    return NextCommand(command, "try again, with the mission as it was")


def _once_each(commands: list[NextCommand]) -> list[NextCommand]:
    return list({each.command: each for each in commands}.values())


def _after_a_pass(now: Situation) -> Iterator[NextCommand]:
    state, run = now.state, now.run
    if state.is_review:
        yield NextCommand(f"engine show {run}", "read what the gate found")
        return
    if changed_nothing(state):
        yield NextCommand(f"engine show {run}", "read what the worker did")
        yield _under_another_mission(now, "once the mission is changed")
        return
    yield NextCommand(f"engine diff {run}", "read the change")
    if state.ended and state.ended.branch:
        branch = shlex.quote(state.ended.branch)
        if state.ended.branch == state.chain_branch:
            yield NextCommand(f"git merge {branch}", "take it")
        else:
            yield NextCommand(f"git merge --ff-only {branch}", f"on {state.chain_branch}: take it")
        yield NextCommand(f"engine pr {run}", f"or {_what_pr_does(state)}")
    else:
        yield NextCommand(f"engine apply {run}", "bring it into your files")
    yield NextCommand(f"engine revise {run} '...'", "or ask for more changes")


def _what_pr_does(state: RunState) -> str:
    """`engine pr` leaves no record, so only `revise --pr` knows that there is a pull request."""
    parent = state.started.parent
    if parent is None:
        return "open a pull request"
    if parent.pull_request is None:
        return "open or update its pull request"
    return f"push it, to update pull request {parent.pull_request}"


def _reading(now: Situation) -> Iterator[NextCommand]:
    if now.state.is_review:
        yield NextCommand(f"engine show {now.run}", "read what the gate found")
        return
    yield NextCommand(f"engine show {now.run}", "read what happened")
    if any(task.commit for task in now.state.tasks.values()):
        yield NextCommand(f"engine diff {now.run}", "see the work")


def _commands_for_a_person(now: Situation) -> Iterator[NextCommand]:
    """Yield the commands that give the answers which the run waits for."""
    state, run = now.state, now.run
    if state.plan_held:
        if state.plan_decision is None and not now.unread_answer(PLAN):
            yield NextCommand(f"engine show {run} {PLAN}", "read the plan")
            yield NextCommand(f"engine approve {run} {PLAN}", "let it go on")
        return
    asking = [name for name in open_questions(state) if not now.has_unread_say(name)]
    for name in asking[:_MOST_ASKED]:
        yield NextCommand(f"engine say {run} {shlex.quote(name)} '...'", "answer its question")
    held = [task for task in state.tasks.values() if task.held and not now.unread_answer(task.id)]
    if any(waivers_to_approve(state, task) for task in held):
        yield NextCommand(f"engine show {run} --waivers", "read each waiver in full")
    if held:
        yield NextCommand(f"engine diff {run}", "read the change")
    for task in held[:_MOST_ASKED]:
        name, waivers = shlex.quote(task.id), waivers_to_approve(state, task)
        purpose = f"grant {counted(len(waivers), 'waiver')}" if waivers else "let it go on"
        yield NextCommand(f"engine approve {run} {name}", purpose)
        yield NextCommand(f"engine reject {run} {name}", "or fail it")


def _telling(now: Situation) -> Iterator[NextCommand]:
    if now.state.is_review:
        return
    tasks = [*remedies.given_up(now.state), *remedies.lacking_evidence(now.state)]
    untold = [task for task in tasks if not now.has_unread_say(task.id)]
    for task in untold[:_MOST_ASKED]:
        command = f"engine say {now.run} {shlex.quote(task.id)} '...'"
        yield NextCommand(command, "tell the worker what it lacks")


def _going_on(now: Situation) -> Iterator[NextCommand]:
    state = now.state
    if resume := resume_command(now):
        yield resume
    provider_changes = provider_advice(state, now.folder).changes
    if provider_changes:
        yield _under_another_mission(now, provider_changes)
    elif remedies.gate_remedies(state) or remedies.needs_another_mission(state):
        yield _under_another_mission(now, "once the mission is changed")
    elif state.is_review and not resume:
        yield NextCommand(_new_run(state), "review again, once the change is mended")
    elif _has_failure(now) and remedies.failed_checks(state):
        yield _under_another_mission(now, "if you have mended a wrong check")


def _under_another_mission(now: Situation, when: str) -> NextCommand:
    """A revision keeps the work so far. A resume would keep the mission too."""
    state = now.state
    if state.is_review or not state.tasks:
        return NextCommand(_new_run(state), f"start again, {when}")
    mission = shlex.quote(state.started.launch.mission)
    return NextCommand(f"engine revise {now.run} --mission {mission}", f"go on, {when}")


def _new_run(state: RunState) -> str:
    launch = state.started.launch
    words = ["engine", "review" if launch.review else "run", launch.mission]
    if launch.review and launch.trusted:
        words += ["--base", launch.trusted[:12]]
    for name, value in launch.inputs.items():
        words += ["--input", f"{name}={value}"]
    for model in launch.models:
        words += ["--model", model]
    return shlex.join(words)


def _has_failure(now: Situation) -> bool:
    """Return whether something failed that a plain resume would leave failed."""
    status, _ = now.state.standing(live=False)
    return status == "failed" or any(each == "failed" for each, _ in obstacles(now.state))


def _doubled_limits(state: RunState) -> list[str]:
    """Return flags that double the limits which the run has reached."""
    limits, usage = state.limits, state.usage
    doubled = []
    if state.code == "time_limit" or state.elapsed >= limits.time:
        doubled.append(f"time={duration(2 * limits.time)}")
    shares_used = {}  # by the doubled limit
    if limits.cost is not None:
        shares_used[f"cost={2 * limits.cost or 1:g}"] = (usage.cost_usd or 0) / (limits.cost or 1)
    if limits.tokens:
        tokens = usage.input_tokens + usage.output_tokens
        shares_used[f"tokens={2 * limits.tokens}"] = tokens / limits.tokens
    if any(session.cause == "budget" for session in last_endings(state).values()):
        fullest = max(shares_used.values(), default=0)
        doubled += [limit for limit, share in shares_used.items() if share >= fullest / 2]
    return [f"--limit {limit}" for limit in doubled]
