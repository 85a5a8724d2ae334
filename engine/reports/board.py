"""What a live run is doing now, as lines that fit a given room."""

from itertools import islice

import attrs

from engine.journal import events as e
from engine.journal.state import RunState
from engine.reports.final_summary import tally
from engine.reports.progress import STAGES, describe_call, time_on_base
from engine.reports.styled import Line, LinePart, Styled, bold, dim, joined
from engine.reports.usage import describe_cost
from engine.text import clock, dollars, duration, one_line, rounded

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_NEARLY_FULL = 0.8
_LABEL_WIDTH = 10


@attrs.define
class _Activity:
    label: str
    since: float
    doing: str = ""
    check: str | None = None  # its name
    printed: str = ""  # the check's last line
    context: int | None = None  # the input tokens of the session's last request
    budget: int | None = None
    merging: bool = False
    held: bool = False  # for a person
    call_ended: bool = False  # `doing` is a tool call that has its result
    retrying: bool = False


class Board:
    """The live view's rows: one for each task that is under way. An event takes constant time."""

    def __init__(self) -> None:
        self._active: dict[str | None, _Activity] = {}  # None is the run's own work

    def take(self, event: e.Event, at: float) -> None:
        match event:
            case e.RunStarted() | e.RunResumed():
                self._active = {None: _Activity("preparing", at, "a checkout, with any setup")}
            case e.RunEnded():
                self._active.clear()
            case e.TaskEnded():
                self._active.pop(event.task, None)
            case e.TasksAdded() | e.FinalEnded():
                self._active.pop(None, None)
            case e.AttemptStarted() | e.TaskStarted():
                self._active.pop(None, None)
                self._active[event.task] = _Activity("preparing", at)
            case e.SessionStarted():
                self._active[event.task] = _Activity(event.name, at)
            case e.SetupStarted() if not self._active:
                self._active[None] = _Activity(event.step, at, event.command)
            case e.CheckStarted():
                doing = event.name + STAGES[event.stage] + time_on_base(event.seconds_on_base)
                self._active[event.task] = _Activity("check", at, doing, check=event.name)
            case e.CheckProgress() if not self._active:  # A review builds before its checks start.
                self._active[None] = _Activity("check", at, event.name, check=event.name)
            case e.CheckProgress():
                for each in self._active.values():
                    if each.check == event.name:
                        each.printed = event.line
            case e.CheckEnded(stage="merge", task=None):
                self._active.pop(None, None)
            case e.AttemptEnded(status="passed") | e.Message(kind="approve"):
                if event.task in self._active:
                    self._active[event.task] = _Activity("merging", at, merging=True)
            case e.ApprovalRequested():
                self._active[event.task] = _Activity("paused", at, "waits for approval", held=True)
            case e.QuestionAsked():
                self._active[event.task] = _Activity("paused", at, f"asks: {event.text}", held=True)
            case _ if activity := self._active.get(event.task):
                _note(activity, event)

    def draw(self, state: RunState, now: float, width: int, height: int) -> list[Line]:
        """At most `height` lines. A line's least important part comes last, to be cut off."""
        room = max(0, height - 2)
        count = len(self._active)
        busy = sorted(self._active.items(), key=lambda entry: entry[1].merging)
        shown = list(islice(busy, room if count <= room else max(0, room - 1)))
        names = [one_line(task or "run", max(8, width // 3)) for task, _ in shown]
        name_width = max(map(len, names), default=0)
        lines = [
            _row(state, task, name.ljust(name_width), activity, now)
            for name, (task, activity) in zip(names, shown, strict=True)
        ]
        if len(shown) < count:
            lines.append([dim(f"  and {count - len(shown)} more under way")])
        if state.mode == "multi":
            lines.append(["  ", *tally(state)])
        return [*lines, ["  ", *_spend(state, now)]][-height:]


def _note(activity: _Activity, event: e.Event) -> None:
    match event:
        case e.SessionTool():
            activity.doing = describe_call(event.name, event.arguments)
            activity.call_ended = False
            activity.retrying = False
        case e.SessionToolResult() if not activity.call_ended:
            activity.doing = f"after {activity.doing}"
            activity.call_ended = True
        case e.SessionReset():
            activity.doing = f"trying again in {duration(event.wait)}: {event.reason}"
            activity.retrying = True
        case e.SessionText() if activity.retrying:
            activity.doing, activity.retrying = "", False
        case e.SessionUsage():
            activity.context, activity.budget = event.usage.input_tokens, event.context_budget
        case e.SessionEnded():
            activity.doing = "done"


def _row(state: RunState, task: str | None, name: str, activity: _Activity, now: float) -> Line:
    mark = Styled(_SPINNER[int(now * 4) % len(_SPINNER)], "cyan")
    if activity.merging or activity.held:
        mark = dim("·")
    last = state.tasks[task].last if task in state.tasks and task else None
    return [
        *(mark, " ", bold(name), "  "),
        dim(f"#{last.attempt:<2} " if last else "    "),
        one_line(activity.label, _LABEL_WIDTH + 1).ljust(_LABEL_WIDTH + 1),
        dim(f"{clock(max(0, now - activity.since)):>5}  "),
        _context(activity),
        one_line(activity.doing),
        dim(f"  {one_line(activity.printed)}" if activity.printed else ""),
    ]


def _context(activity: _Activity) -> LinePart:
    if activity.context is None:
        return ""
    if not activity.budget:
        return dim(f"ctx {rounded(activity.context)}  ")
    share = activity.context / activity.budget
    return _gauge(f"ctx {share:4.0%}  ", share)


def _spend(state: RunState, now: float) -> Line:
    limits, usage = state.limits, state.usage
    elapsed = state.elapsed + max(0, now - state.now)
    tokens = usage.input_tokens + usage.output_tokens
    cost = dim(describe_cost(usage))
    if limits.cost:
        cost = _gauge(f"{cost.text} of {dollars(limits.cost)}", (usage.cost_usd or 0) / limits.cost)
    count = dim(f"{rounded(tokens)} tokens")
    if limits.tokens:
        text = f"{rounded(tokens)} of {rounded(limits.tokens)} tokens"
        count = _gauge(text, tokens / limits.tokens)
    time = _gauge(f"{clock(elapsed)} of {duration(limits.time)}", elapsed / (limits.time or 1))
    return joined([cost, count, time], dim(" · "))


def _gauge(text: str, share: float) -> Styled:
    return Styled(text, "yellow" if share >= _NEARLY_FULL else "dim")
