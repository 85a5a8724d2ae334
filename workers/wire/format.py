"""What each wire format provides."""

from collections.abc import Callable

import attrs

from workers.models import Model
from workers.wire.base import Reader
from workers.wire.composer import Composer
from workers.wire.messages import Setting
from workers.wire.passthrough import Passthrough


@attrs.frozen(kw_only=True)
class Wire:
    headers: Callable[[str | None], dict[str, str]]  # given the key
    reader: Callable[[], Reader]
    composer: Callable[[Model, Setting], Composer]
    passthrough: Passthrough
