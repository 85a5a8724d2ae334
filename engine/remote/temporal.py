"""The bridge to Temporal's SDK. Its asyncio runs in a thread, and nowhere outside this module.

A try of a job is one workflow with one activity. Temporal does not retry it, because each try
needs a lease of its own from the run.
"""

import asyncio
import concurrent.futures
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
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from engine.errors import Refusal, Trouble
from sandbox import open_nursery

_Result = TypeVar("_Result")

SILENCE = 15  # seconds without a heartbeat, after which a worker counts as dead
_POLL = 75  # an idle worker asks again at least this often
_TRANSIENT = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
)


@attrs.frozen
class WorkflowEnding:
    """How a try ended: with its last report, or else why not."""

    report: str | None = None
    fault: str = ""
    began: bool = True  # False only where it is certain that no model was called


@attrs.define
class Assignment:
    """A try, as the worker that took it sees it."""

    release: str
    request: str  # the digest of the JobRequest
    report: str | None = None  # the latest, for the heartbeat
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)


class Declined(Exception):
    """The worker will not begin the try."""


@workflow.defn(name="EngineJob", sandboxed=False)
class _Job:
    @workflow.run
    async def run(self, release: str, request: str, seconds: float) -> str:
        return await workflow.execute_activity(  # type: ignore[no-any-return]
            "engine_job",
            args=[release, request],
            start_to_close_timeout=timedelta(seconds=seconds),
            heartbeat_timeout=timedelta(seconds=SILENCE),
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


class Temporal:
    def __init__(self, loop: asyncio.AbstractEventLoop, warn: Callable[[str], None]) -> None:
        self.queue = os.environ.get("TEMPORAL_TASK_QUEUE") or "engine"
        self.warn = warn
        self._loop = loop
        self._client: Client

    async def start(self, job: str, release: str, request: str, seconds: float) -> None:
        with suppress(exceptions.WorkflowAlreadyStartedError):  # by a call whose answer was lost
            await self._retrying(
                lambda: self._client.start_workflow(
                    _Job.run,
                    args=[release, request, seconds],
                    id=job,
                    task_queue=self.queue,
                    execution_timeout=timedelta(seconds=seconds + SILENCE),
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
                return WorkflowEnding(fault=cause.message, began=cause.type != "Declined")
            if isinstance(cause, exceptions.CancelledError):  # one that had begun would report
                return WorkflowEnding(fault="it was cancelled", began=False)
            if isinstance(cause, exceptions.TimeoutError):
                return WorkflowEnding(fault="its worker went silent")
            return WorkflowEnding(fault=str(cause))
        except Trouble as trouble:
            return WorkflowEnding(fault=str(trouble))

    async def progress(self, job: str) -> tuple[bool, str | None]:
        """Whether a worker has taken it, and its latest report."""

        async def look() -> tuple[bool, str | None]:
            about = await self._client.get_workflow_handle(job).describe()
            for pending in about.raw_description.pending_activities:
                beats = await self._client.data_converter.decode(pending.heartbeat_details.payloads)
                waiting = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                return not waiting, beats[0] if beats else None
            return False, None

        return await self._retrying(look)

    async def cancel(self, job: str) -> None:
        with suppress(Trouble):  # it has ended already
            await self._retrying(self._client.get_workflow_handle(job).cancel)

    async def withdraw(self, job: str) -> bool:
        """End a try that no worker is there to take, and so none to cancel."""
        if (await self.progress(job))[0] or await self.has_workers():
            return False
        await self._retrying(self._client.get_workflow_handle(job).terminate)
        return True

    async def has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        about = await self._retrying(lambda: service.describe_task_queue(request))
        return any(time.time() - p.last_access_time.seconds < _POLL for p in about.pollers)

    async def serve(self, slots: int, execute: Callable[[Assignment], Awaitable[str]]) -> None:
        """Take tries until cancelled. Those under way are then cancelled too, and still report."""
        token = trio.lowlevel.current_trio_token()

        async def run(assignment: Assignment, done: concurrent.futures.Future[str]) -> None:
            with trio.CancelScope(shield=True):
                try:
                    done.set_result(await execute(assignment))
                except Declined as why:
                    done.set_exception(exceptions.ApplicationError(str(why), type="Declined"))
                except Exception as error:  # its text may hold a secret, so that stays here
                    self.warn("".join(traceback.format_exception(error)))
                    why_not = f"the worker met a {type(error).__name__}, and its own log has more"
                    done.set_exception(exceptions.ApplicationError(why_not))

        @activity.defn(name="engine_job")
        async def job(release: str, request: str) -> str:
            assignment, done = Assignment(release, request), concurrent.futures.Future[str]()
            token.run_sync_soon(nursery.start_soon, run, assignment, done)
            awaited = asyncio.wrap_future(done)
            while not awaited.done():
                activity.heartbeat(assignment.report)
                try:
                    await asyncio.wait([awaited], timeout=0.5)
                except asyncio.CancelledError:
                    token.run_sync_soon(assignment.scope.cancel)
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
                with trio.move_on_after(2 * SILENCE, shield=True):
                    await self._call(worker.shutdown())

    async def _connect(self, address: str) -> None:
        async def connect() -> None:
            settings = ClientConfig.load_client_connect_config()
            self._client = await Client.connect(**{**settings, "target_host": address})  # type: ignore[arg-type]
            request = DescribeNamespaceRequest(namespace=self._client.namespace)
            await self._client.workflow_service.describe_namespace(request)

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
                return await self._call(request())
            except RPCError as error:
                if error.status not in _TRANSIENT:
                    raise Trouble(f"Temporal refused a request: {error}") from None
                self.warn("Temporal does not answer. The run waits for it.")
                await trio.sleep(1)

    async def _call(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return await _outcome(future)
        finally:
            future.cancel()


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
        await temporal._connect(parts.netloc if ":" in parts.netloc else f"{parts.netloc}:7233")
        yield temporal
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
