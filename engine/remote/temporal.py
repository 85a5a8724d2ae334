"""The bridge to Temporal's SDK. Its asyncio runs in a thread, and nowhere outside this module.

A try of a job is one workflow with one activity. Temporal does not retry it, because each try
needs a lease of its own from the run. Nor does it judge whether a worker is alive: after an outage
of its own it would take every worker for dead.
"""

import asyncio
import concurrent.futures
import logging
import math
import os
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

import attrs
import trio
from temporalio import activity, exceptions, workflow
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from engine.errors import Refusal, Trouble
from engine.remote.wire import release
from sandbox import open_helpers, open_nursery

_Result = TypeVar("_Result")

_RECONNECT = 15  # seconds that a worker may take to find a server that has come back
_SHUTDOWN = 30
_LOOK_EVERY = 2  # seconds between two looks at whether the server is there
_POLL = 75  # an idle worker asks again at least this often
_TRANSIENT = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
)

logging.getLogger("temporalio").addHandler(logging.NullHandler())


@attrs.frozen
class WorkflowEnding:
    """How a try ended: with its last report, or else why not."""

    report: str | None = None
    fault: str = ""
    began: bool = True  # False only where it is certain that no model was called
    declined_by: str | None = None  # the worker that could not fetch it


@attrs.frozen
class Progress:
    """How far a try has come."""

    queue: str
    taken: bool = False  # by a worker
    report: str | None = None  # the latest
    heartbeat: int | None = None  # it changes for as long as its worker lives
    is_done: bool = False  # `report` is its last


@attrs.define
class Assignment:
    """A try, as the worker that took it sees it."""

    worker: str  # its own name, as the server lists it
    request: str  # the digest of the JobRequest
    report: str | None = None  # the latest, for the heartbeat
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)


class Declined(Exception):
    """The worker will not begin the try."""


@workflow.defn(name="EngineJob", sandboxed=False)
class _Job:
    @workflow.run
    async def run(self, request: str, seconds: float) -> str:
        return await workflow.execute_activity(  # type: ignore[no-any-return]
            "engine_job",
            args=[request],
            start_to_close_timeout=timedelta(seconds=seconds),
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


class Temporal:
    def __init__(self, loop: asyncio.AbstractEventLoop, warn: Callable[[str], None]) -> None:
        # Each release has its own, so that a worker is offered no job of another.
        self.queue = f"{os.environ.get('TEMPORAL_TASK_QUEUE') or 'engine'}@{release()}"
        self.warn = warn
        self._loop = loop
        self._client: Client
        self._is_away = False
        self._last_away = -math.inf

    async def start(self, job: str, request: str, seconds: float) -> None:
        with suppress(exceptions.WorkflowAlreadyStartedError):  # by a call whose answer was lost
            await self._retrying(
                lambda: self._client.start_workflow(
                    _Job.run,
                    args=[request, seconds],
                    id=job,
                    task_queue=self.queue,
                    execution_timeout=timedelta(seconds=seconds + _SHUTDOWN),
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            )

    async def ending(self, job: str) -> WorkflowEnding:
        try:
            return WorkflowEnding(
                await self._retrying(self._client.get_workflow_handle(job).result)
            )
        except WorkflowFailureError as failure:
            cause: BaseException = failure
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, exceptions.ApplicationError):
                if cause.type != "Declined":
                    return WorkflowEnding(fault=cause.message)
                worker = next(iter(cause.details), None)
                return WorkflowEnding(fault=cause.message, began=False, declined_by=worker)
            if isinstance(cause, exceptions.CancelledError):  # one that had begun would report
                return WorkflowEnding(fault="it was cancelled", began=False)
            return WorkflowEnding(fault=str(cause))
        except Trouble as trouble:
            return WorkflowEnding(fault=str(trouble))

    async def progress(self, job: str) -> Progress:
        handle, decode = self._client.get_workflow_handle(job), self._client.data_converter.decode

        async def look() -> Progress:
            about = await handle.describe()
            for pending in about.raw_description.pending_activities:
                beats = await decode(pending.heartbeat_details.payloads)
                waiting = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                heartbeat = pending.last_heartbeat_time.ToNanoseconds()
                return Progress(about.task_queue, not waiting, next(iter(beats), None), heartbeat)
            # A workflow ends only if some worker is left, so its history may know more.
            taken = False
            async for event in handle.fetch_history_events():
                taken |= event.HasField("activity_task_started_event_attributes")
                if result := event.activity_task_completed_event_attributes.result.payloads:
                    [report] = await decode(result)
                    return Progress(about.task_queue, taken, report, is_done=True)
                failure = event.activity_task_timed_out_event_attributes.failure
                if beat := failure.timeout_failure_info.last_heartbeat_details.payloads:
                    return Progress(about.task_queue, taken, (await decode(beat))[0])
            return Progress(about.task_queue, taken)

        return await self._retrying(look)

    async def cancel(self, job: str) -> None:
        """Ask its worker to stop, save the work and report."""
        with suppress(Trouble):  # it has ended already
            await self._retrying(self._client.get_workflow_handle(job).cancel)

    async def terminate(self, job: str) -> None:
        """End it at once. A worker that still has it stops at its next heartbeat."""
        with suppress(Trouble):  # it has ended already
            await self._retrying(self._client.get_workflow_handle(job).terminate)

    async def workers(self, queue: str) -> set[str]:
        """The names of those that poll the queue, whether busy or free."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        about = await self._retrying(lambda: service.describe_task_queue(request))
        since = time.time() - _POLL
        return {each.identity for each in about.pollers if each.last_access_time.seconds > since}

    @property
    def has_just_returned(self) -> bool:
        """The server was away, and its workers may not have found it yet."""
        return trio.current_time() - self._last_away < _RECONNECT

    async def serve(self, slots: int, execute: Callable[[Assignment], Awaitable[str]]) -> None:
        """Take tries until cancelled. Those under way are then cancelled too, and still report."""
        token = trio.lowlevel.current_trio_token()

        async def run(assignment: Assignment, done: concurrent.futures.Future[str]) -> None:
            with trio.CancelScope(shield=True):
                try:
                    done.set_result(await execute(assignment))
                except Declined as why:
                    name = assignment.worker
                    done.set_exception(exceptions.ApplicationError(str(why), name, type="Declined"))
                except Exception as error:  # its text may hold a secret, so that stays here
                    self.warn("".join(traceback.format_exception(error)))
                    why_not = f"the worker met a {type(error).__name__}, and its own log has more"
                    done.set_exception(exceptions.ApplicationError(why_not))

        @activity.defn(name="engine_job")
        async def job(request: str) -> str:
            assignment = Assignment(self._client.identity, request)
            done = concurrent.futures.Future[str]()
            token.run_sync_soon(nursery.start_soon, run, assignment, done)
            awaited = asyncio.wrap_future(done)
            while not awaited.done():
                activity.heartbeat(assignment.report)
                try:
                    await asyncio.wait([awaited], timeout=0.5)
                except asyncio.CancelledError:
                    token.run_sync_soon(assignment.scope.cancel)
            with suppress(asyncio.CancelledError):  # the worker is stopping, or the job is gone
                await self._wait_for_the_server()
            return awaited.result()

        async def begin() -> Worker:
            return Worker(
                self._client,
                task_queue=self.queue,
                workflows=[_Job],
                activities=[job],
                max_concurrent_activities=slots,
                workflow_runner=UnsandboxedWorkflowRunner(),
                max_cached_workflows=0,  # so that no workflow waits for a worker that has died
                disable_eager_activity_execution=True,  # so that any idle worker gets its turn
                max_heartbeat_throttle_interval=timedelta(seconds=1),
            )

        async with open_nursery() as nursery:
            worker = await self._call(begin())
            running = asyncio.run_coroutine_threadsafe(worker.run(), self._loop)
            try:
                await _outcome(running)
            except RuntimeError as error:
                raise Trouble(f"Temporal stopped this worker: {error}") from None
            finally:
                with trio.move_on_after(_SHUTDOWN, shield=True):
                    await self._call(worker.shutdown())

    async def _watch_the_server(self) -> None:
        """The SDK retries its own calls in silence, so they would not tell of an outage."""
        while True:
            await trio.sleep(_LOOK_EVERY)
            with suppress(Trouble):  # if it matters, other calls fail too
                await self._retrying(self._describe_namespace)

    async def _wait_for_the_server(self) -> None:
        """The SDK drops a result that it cannot deliver within seconds. This runs in asyncio."""
        while True:
            try:
                return await self._describe_namespace()
            except RPCError as error:
                if not _is_transient(error):
                    return None
            await asyncio.sleep(1)

    async def _describe_namespace(self) -> None:
        request = DescribeNamespaceRequest(namespace=self._client.namespace)
        await self._client.workflow_service.describe_namespace(request)

    async def _connect(self, address: str) -> None:
        async def connect() -> None:
            settings = ClientConfig.load_client_connect_config()
            quiet = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off")))
            own = {"target_host": address, "runtime": quiet}
            self._client = await Client.connect(**{**settings, **own})  # type: ignore[arg-type]
            await self._describe_namespace()

        try:
            await self._call(connect())
        except (RuntimeError, ValueError, OSError, RPCError) as error:
            raise Refusal(
                f"Cannot use Temporal at {address}: {error}. Check the address, and "
                "TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS."
            ) from None

    async def _retrying(self, request: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        """Outlasts a restart of the server. Only the run's own time limit ends the wait."""
        while True:
            try:
                answer = await self._call(request())
            except RPCError as error:
                if not _is_transient(error):
                    raise Trouble(f"Temporal refused a request: {error}") from None
                if not self._is_away:
                    self.warn("Temporal does not answer. Waiting for it.")
                self._is_away, self._last_away = True, trio.current_time()
                await trio.sleep(1)
            else:
                self._is_away = False
                return answer

    async def _call(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return await _outcome(future)
        finally:
            future.cancel()


def _is_transient(error: RPCError) -> bool:
    """A server that starts with no state answers before it has made its namespaces."""
    lacks_namespace = error.message.lower().startswith("namespace")
    return error.status in _TRANSIENT or (
        error.status == RPCStatusCode.NOT_FOUND and lacks_namespace
    )


async def _outcome(future: concurrent.futures.Future[_Result]) -> _Result:
    token, done = trio.lowlevel.current_trio_token(), trio.Event()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()


@asynccontextmanager
async def open_temporal(url: str, warn: Callable[[str], None]) -> AsyncIterator[Temporal]:
    parts = urlsplit(url)
    if parts.scheme != "temporal" or not parts.netloc or parts.path.strip("/") or "@" in url:
        raise Refusal("--on takes temporal://HOST:PORT. Other settings are TEMPORAL_ variables.")
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        temporal = Temporal(loop, warn)
        address = parts.netloc if ":" in parts.netloc else f"{parts.netloc}:7233"
        await temporal._connect(address)
        async with open_helpers() as helpers:
            helpers.start_soon(temporal._watch_the_server)
            yield temporal
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
