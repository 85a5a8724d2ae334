"""The mission file: its model, loading, lint, templates and schema. It starts no process."""

from missions.decoding import decode_text
from missions.extends import read_extended
from missions.fanout import expand_task
from missions.faults import Fault, MissionError
from missions.lint import placed_rungs
from missions.loader import load_mission, override_limits, parse_mission
from missions.model import (
    Check,
    Command,
    Dependencies,
    ForEach,
    GatewaySettings,
    Hooks,
    Item,
    Limits,
    McpServer,
    Mission,
    MissionFile,
    ModelEntry,
    Price,
    Replacement,
    Role,
    Roles,
    SandboxSettings,
    Service,
    Task,
    Tests,
    Tools,
)
from missions.plans import parse_plan, render_plan
from missions.policy import Caller, GatewayPolicy, load_gateway_policy
from missions.reader import read_yaml
from missions.schema import mission_schema, plan_schema

__all__ = [
    "Caller",
    "Check",
    "Command",
    "Dependencies",
    "Fault",
    "ForEach",
    "GatewayPolicy",
    "GatewaySettings",
    "Hooks",
    "Item",
    "Limits",
    "McpServer",
    "Mission",
    "MissionError",
    "MissionFile",
    "ModelEntry",
    "Price",
    "Replacement",
    "Role",
    "Roles",
    "SandboxSettings",
    "Service",
    "Task",
    "Tests",
    "Tools",
    "decode_text",
    "expand_task",
    "load_gateway_policy",
    "load_mission",
    "mission_schema",
    "override_limits",
    "parse_mission",
    "parse_plan",
    "placed_rungs",
    "plan_schema",
    "read_extended",
    "read_yaml",
    "render_plan",
]
