"""A memory of bounded size."""

from collections import OrderedDict
from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(Generic[_Key, _Value]):
    """Keeps the values that were last set or read."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._values: OrderedDict[_Key, _Value] = OrderedDict()

    def get(self, key: _Key) -> _Value | None:
        if key in self._values:
            self._values.move_to_end(key)
        return self._values.get(key)

    def __setitem__(self, key: _Key, value: _Value) -> None:
        self._values[key] = value
        if len(self._values) > self._room:
            self._values.popitem(last=False)
