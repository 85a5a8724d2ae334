"""One agent session on any backend, and the gateway that all model traffic goes through.

Each name is imported when it is first used, so that reading a run's events costs no gateway.
"""

from typing import TYPE_CHECKING

from sandbox import lazy_exports

if TYPE_CHECKING:
    from workers.agent import Agent as Agent
    from workers.agent import context_limit as context_limit
    from workers.answers import Answer as Answer
    from workers.attachments import Attachment as Attachment
    from workers.backends.base import Backend as Backend
    from workers.backends.base import Capabilities as Capabilities
    from workers.backends.programs.line import open_line as open_line
    from workers.backends.registry import agent_hidden as agent_hidden
    from workers.backends.registry import agent_hosts as agent_hosts
    from workers.backends.registry import agent_programs as agent_programs
    from workers.backends.registry import backend_for as backend_for
    from workers.backends.registry import backend_names as backend_names
    from workers.backends.registry import check_metering as check_metering
    from workers.backends.registry import prepare_agent as prepare_agent
    from workers.backends.registry import probe_agent as probe_agent
    from workers.backends.room import spare_tokens as spare_tokens
    from workers.errors import SessionFailed as SessionFailed
    from workers.errors import SetupError as SetupError
    from workers.errors import SteeringRefused as SteeringRefused
    from workers.events import Cause as Cause
    from workers.events import Event as Event
    from workers.events import Init as Init
    from workers.events import Notice as Notice
    from workers.events import Outcome as Outcome
    from workers.events import Reset as Reset
    from workers.events import Spent as Spent
    from workers.events import Text as Text
    from workers.events import ToolCall as ToolCall
    from workers.events import ToolResult as ToolResult
    from workers.events import Usage as Usage
    from workers.gateway.budget.ledger import Ledger as Ledger
    from workers.gateway.budget.ledger import Reserved as Reserved
    from workers.gateway.budget.ledger import Settled as Settled
    from workers.gateway.client.lookup import look_up as look_up
    from workers.gateway.core import Gateway as Gateway
    from workers.gateway.core import open_gateway as open_gateway
    from workers.gateway.secrets.cutting import Cutter as Cutter
    from workers.gateway.secrets.keys import could_be_key as could_be_key
    from workers.gateway.server.service import Grant as Grant
    from workers.gateway.server.service import Service as Service
    from workers.gateway.server.service import open_service as open_service
    from workers.gateway.shared.receipts import Receipt as Receipt
    from workers.makers import MAKERS as MAKERS
    from workers.makers import default_label as default_label
    from workers.models import Model as Model
    from workers.models import resolve_model as resolve_model
    from workers.prices import Price as Price
    from workers.session import Ending as Ending
    from workers.session import Progress as Progress
    from workers.session import Session as Session
    from workers.session import SessionSpec as SessionSpec
    from workers.shell import Shell as Shell
    from workers.tokens import estimate_tokens as estimate_tokens
    from workers.tools.dependencies import UPDATE_PROGRAM as UPDATE_PROGRAM
    from workers.tools.dispatch import may_run_commands as may_run_commands
else:
    __all__, __getattr__, __dir__ = lazy_exports(__name__)
