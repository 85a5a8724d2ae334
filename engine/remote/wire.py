"""The values that travel between a run and its workers. Temporal carries only their digests."""

import functools
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, TypeVar

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec
from engine.jobs.executor import JobResult
from engine.jobs.merge_check import MergeCheck
from engine.journal.events import Lease
from engine.workspace.refs import Refs
from engine.workspace.settings import GitSettings
from missions import ForEach, Tests

_Value = TypeVar("_Value")
# Raise it with any change to these values, so that two builds of one version are told apart.
_FORM = 10
_IS_SHA = attrs.validators.matches_re("[0-9a-f]{40,64}")


@functools.cache
def release() -> str:
    """Both sides must have the same, since they share the gate's code between them."""
    return f"{version('mission-engine')} (form {_FORM})"


@attrs.frozen(kw_only=True)
class RunBundle:
    """What a worker needs once for a run: the mission and the base."""

    run: str
    mission: bytes
    path: str
    top: str
    inputs: Mapping[str, str]
    models: tuple[str, ...]
    sandbox: str
    files: Mapping[str, str]  # the run's copies of what the mission names: digests, by name
    masked: tuple[str, ...]  # the variables of `gateway.mask` that the run has
    protected: tuple[str, ...]
    base: str
    pack: str
    object_format: str
    settings: GitSettings
    refs: Refs
    shallow: bytes
    no_cache: bool = False
    revisions: tuple[str, ...] = ()
    extended: tuple[tuple[str, bytes], ...] = ()  # each file under the mission, after its path


@attrs.frozen(kw_only=True)
class JobRequest:
    """One try of a job. Exactly one of the last three is set."""

    bundle: str  # the digest of the RunBundle
    packs: tuple[str, ...]
    lease: Lease
    seconds: float  # that the run has left
    outage: float  # the run's `limits.outage`, which a resume may have changed
    attempt: AttemptSpec | None = None
    gate: GateInput | None = None
    merge: MergeCheck | None = None


@attrs.frozen(kw_only=True)
class ReportedCommit:
    """A commit that a worker made: its pack or, if it holds a secret, its masked patch."""

    commit: str = attrs.field(validator=_IS_SHA)
    parent: str = attrs.field(validator=_IS_SHA)
    pack: str | None = None
    patch: str | None = None


@attrs.frozen(kw_only=True)
class JobReport:
    """What has happened since the report `after`. The last of a job has its result, or a fault."""

    after: str | None
    commits: tuple[ReportedCommit, ...] = ()
    events: tuple[dict[str, Any], ...] = ()
    receipts: tuple[dict[str, Any], ...] = ()
    result: JobResult | None = None
    fault: str | None = None
    declined_by: str | None = None  # the worker, if the fault kept it from beginning


@functools.cache
def _converter() -> cattrs.Converter:
    converter = make_converter(detailed_validation=False)

    def tests(value: Any, _: type) -> Tests:
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in value.items()}
        return Tests(**fields)

    converter.register_structure_hook(Tests, tests)
    # A task's fan-out is expanded before it travels.
    converter.register_structure_hook(ForEach, lambda value, _: None)
    return converter


def encode(value: object) -> Any:
    return _converter().unstructure(value)


def decode(value: Any, cls: type[_Value]) -> _Value:
    return _converter().structure(value, cls)
