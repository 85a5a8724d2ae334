"""Turns a session's events into the journal's."""

import trio

import workers
from engine.agents.roles import ResolvedRole
from engine.journal import events as e
from engine.journal.recorder import Recorder
from engine.text import tail
from workers import Gateway, Outcome

_TEXT_EVERY = 0.5
_TOOL_OUTPUT_KEPT = 4000


class SessionRecorder:
    """Text goes in whole lines, and seldom, so that a fast model makes few events."""

    def __init__(
        self,
        recorder: Recorder,
        gateway: Gateway,
        role: ResolvedRole,
        *,
        task: str | None,
        session: str,
        attempt: int,
    ) -> None:
        self._recorder, self._gateway, self._role = recorder, gateway, role
        self._task, self._session, self._attempt = task, session, attempt
        self._started = self._reasoning = False
        self._text: list[str] = []
        self._written = ""  # the end of the text so far, by which a secret may be known
        self._due = 0.0

    async def write(self, event: workers.Event) -> None:
        post, task, session = self._recorder.post, self._task, self._session
        if isinstance(event, workers.Text):
            if event.reasoning != self._reasoning:
                await self._flush()
                self._reasoning = event.reasoning
            self._text.append(event.text)
            if "\n" in event.text and trio.current_time() >= self._due:
                self._due = trio.current_time() + _TEXT_EVERY
                await self._flush(whole_lines=True, may_go_on=True)
            return
        # The gateway's own events can come between two lines of a program's text.
        await self._flush(may_go_on=isinstance(event, workers.Spent | workers.Notice))
        match event:
            case workers.Init(backend, model):
                self._started = True
                await post(
                    e.SessionStarted(
                        task=task,
                        session=session,
                        role=self._role.kind,
                        name=self._role.name,
                        attempt=self._attempt,
                        backend=backend,
                        model=model,
                        steerable=self._role.is_steerable,
                        rung=self._role.rung,
                    )
                )
            case workers.ToolCall(call, name, arguments):
                await post(
                    e.SessionTool(
                        task=task, session=session, call=call, name=name, arguments=arguments
                    )
                )
            case workers.ToolResult(call, name, output, failed):
                output = tail(self._gateway.mask(output), _TOOL_OUTPUT_KEPT)
                await post(
                    e.SessionToolResult(
                        task=task,
                        session=session,
                        call=call,
                        name=name,
                        output=output,
                        failed=failed,
                    )
                )
            case workers.Spent(model, usage, budget):
                await post(
                    e.SessionUsage(
                        task=task, session=session, model=model, usage=usage, context_budget=budget
                    )
                )
            case workers.Reset(reason, wait):
                await post(e.SessionReset(task=task, session=session, reason=reason, wait=wait))
            case workers.Notice(text):
                await post(e.SessionNotice(task=task, session=session, text=text))

    async def finish(self, outcome: Outcome) -> None:
        if not self._started:
            return
        await self._flush()
        await self._recorder.record(
            e.SessionEnded(
                task=self._task,
                session=self._session,
                status=outcome.status,
                cause=outcome.cause,
                reason=outcome.reason,
                turns=outcome.turns,
                usage=outcome.usage,
                exit_code=outcome.exit_code,
            )
        )

    async def _flush(self, *, whole_lines: bool = False, may_go_on: bool = False) -> None:
        """Write the text that waits, but for what could be the start of a secret."""
        cutter, start = self._gateway.cutter, len(self._written)
        known = "".join([self._written, *self._text])
        end = len(known) - cutter.unsettled(known) if may_go_on else len(known)
        if whole_lines:
            end = known.rfind("\n", 0, max(end, 0)) + 1
        if end <= start:
            return
        text = cutter.part(known, start, end)
        self._written, self._text = known[:end][-cutter.margin :], [known[end:]]
        await self._recorder.post(
            e.SessionText(
                task=self._task, session=self._session, text=text, reasoning=self._reasoning
            )
        )
