"""Restores placeholders in a reply that is relayed, in any of the wires and however it is split."""

import re
from collections.abc import Hashable, Iterator
from typing import Literal

import attrs

from workers.gateway.secrets.masking import OPENING, PLACEHOLDER
from workers.gateway.secrets.restoring import Vault, Withheld
from workers.wire.jsontext import Json, decode_object, decode_strictly, encode

# Text for a person; a call's arguments, as JSON text or as an object; or a call's free text.
Form = Literal["prose", "arguments", "free"]

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_RESPONSES_FORMS: dict[str, tuple[Form, str]] = {
    "output_text": ("prose", "text"),
    "function_call_arguments": ("arguments", "arguments"),
    "function_call": ("arguments", "arguments"),
    "custom_tool_call_input": ("free", "input"),
    "custom_tool_call": ("free", "input"),
}


@attrs.frozen
class _TextSlot:
    """A place where the model's words stand. Slots of one channel hold pieces of one value."""

    holder: Json
    key: str
    form: Form
    channel: Hashable = None


@attrs.define
class _Event:
    raw: bytes
    data: Json | None
    slots: list[_TextSlot]


class Rewriter:
    """Lets text through as it comes, until a tool call or a placeholder begins.

    From there it holds the rest. Each value is then restored whole, and put in its first piece.
    Reasoning is never touched, because it may be signed. Pings go ahead of what is held.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._unended = bytearray()
        self._held: list[_Event] = []
        self._holding = False
        self._recent = ""  # the end of the prose so far
        self._calls: dict[object, tuple[object, object]] = {}  # by index: the id, and the channel

    def feed(self, chunk: bytes) -> bytes:
        searched = max(0, len(self._unended) - 3)
        self._unended += chunk
        start, pings = 0, b""
        for end in [match.end() for match in _EVENT_END.finditer(self._unended, searched)]:
            self._hold(bytes(self._unended[start:end]))
            if self._holding and _is_ping(self._held[-1]):
                pings += self._held.pop().raw
            start = end
        del self._unended[:start]
        begun = self._recent.endswith(tuple(OPENING[:n] for n in range(1, len(OPENING))))
        return pings if self._holding or begun else self._release(set())

    def finish(self) -> bytes:
        self._hold(bytes(self._unended))
        channels: dict[Hashable, list[_TextSlot]] = {}
        for slot in (slot for event in self._held for slot in event.slots):
            alone = slot.channel is None or not isinstance(slot.holder[slot.key], str)
            channels.setdefault(id(slot) if alone else (slot.form, slot.channel), []).append(slot)
        changed = {
            id(slot) for slots in channels.values() if self._restore(slots) for slot in slots
        }
        return self._release(changed)

    def _hold(self, raw: bytes) -> None:
        data = decode_object(raw if _is_document(raw) else b"\n".join(_data_lines(raw)))
        slots = [s for s in self._slots(data or {}) if isinstance(s.holder.get(s.key), str | dict)]
        self._held.append(_Event(raw, data, slots))
        for slot in slots:
            if slot.form == "prose":
                self._recent = f"{self._recent[-len(OPENING) :]}{slot.holder[slot.key]}"
            self._holding |= slot.form != "prose" or OPENING in self._recent

    def _release(self, changed: set[int]) -> bytes:
        events, self._held = self._held, []
        return b"".join(
            _encoded(event) if any(id(slot) in changed for slot in event.slots) else event.raw
            for event in events
        )

    def _restore(self, slots: list[_TextSlot]) -> bool:
        first, values = slots[0], [slot.holder[slot.key] for slot in slots]
        value = "".join(values) if isinstance(values[0], str) else values[0]
        if (restored := self._restored(value, first.form)) == value:
            return False
        for slot in slots:
            slot.holder[slot.key] = restored if slot is first else ""
        return True

    def _restored(self, value: str | Json, form: Form) -> object:
        """A call that cannot be made whole loses its arguments, so the client cannot run it."""
        if form == "prose":
            return self._vault.restore_prose(value) if isinstance(value, str) else value
        is_json_text = form == "arguments" and isinstance(value, str)
        try:
            parsed = _parsed(str(value)) if is_json_text else value
            restored = self._vault.restore(parsed)
        except Withheld as withheld:
            restored = f"# {withheld}" if form == "free" else {"refused": str(withheld)}
        else:
            if restored == parsed:
                return value
        return encode(restored).decode() if is_json_text else restored

    def _slots(self, data: Json) -> Iterator[_TextSlot]:
        match data:
            case {"choices": list()}:
                for choice in objects_at(data, "choices"):
                    for message in (*objects_at(choice, "delta"), *objects_at(choice, "message")):
                        yield from self._chat_slots(message)
            case {"candidates": [{"content": dict(content)}, *_]}:
                for part in objects_at(content, "parts"):
                    if not part.get("thought"):
                        yield _TextSlot(part, "text", "prose", "text")
                    for call in objects_at(part, "functionCall"):
                        yield _TextSlot(call, "args", "arguments")
            case {"type": "content_block_start" | "content_block_delta", "index": int(index)}:
                for block in (*objects_at(data, "content_block"), *objects_at(data, "delta")):
                    yield from _anthropic_slots(block, index)
            case {"content": list()}:
                for block in objects_at(data, "content"):
                    yield from _anthropic_slots(block, None)
            case _:
                yield from _responses_slots(data)

    def _chat_slots(self, message: Json) -> Iterator[_TextSlot]:
        yield _TextSlot(message, "content", "prose", "text")
        for call in objects_at(message, "tool_calls"):
            # Some servers give every call the same index, or none.
            index, given = str(call.get("index")), call.get("id")
            if index not in self._calls or (given and given != self._calls[index][0]):
                self._calls[index] = given, object()
            for function in objects_at(call, "function"):
                yield _TextSlot(function, "arguments", "arguments", self._calls[index][1])


def _anthropic_slots(block: Json, index: int | None) -> Iterator[_TextSlot]:
    yield _TextSlot(block, "text", "prose", index)
    yield _TextSlot(block, "partial_json", "arguments", index)
    if block.get("type") == "tool_use":
        yield _TextSlot(block, "input", "arguments")


def _responses_slots(node: Json) -> Iterator[_TextSlot]:
    """Each value comes in pieces, and then whole in several events."""
    name, _, stage = str(node.get("type")).removeprefix("response.").partition(".")
    if name in _RESPONSES_FORMS:
        form, key = _RESPONSES_FORMS[name]
        place = str([node.get(key) for key in ("output_index", "item_id", "content_index")])
        yield (
            _TextSlot(node, "delta", form, place)
            if stage == "delta"
            else _TextSlot(node, key, form)
        )
    elif name != "reasoning":
        for key in ("response", "output", "item", "content", "part"):
            for inner in objects_at(node, key):
                yield from _responses_slots(inner)


def objects_at(holder: Json, key: str) -> list[Json]:
    """The object at that key, or those in the list there."""
    value = holder.get(key)
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) is dict]


def _parsed(arguments: str) -> object:
    try:
        return decode_strictly(arguments)
    except ValueError:
        if found := PLACEHOLDER.search(arguments):  # a client might mend the JSON, and run it
            raise Withheld(found[0]) from None
        return arguments


def _is_ping(event: _Event) -> bool:
    if event.data is None:
        return event.raw.startswith(b":") and b"data:" not in event.raw
    return event.data.get("type") in ("ping", "keepalive")


def _is_document(raw: bytes) -> bool:
    return raw.lstrip().startswith(b"{")


def _data_lines(raw: bytes) -> list[bytes]:
    return [line[5:] for line in raw.splitlines() if line.startswith(b"data:")]


def _encoded(event: _Event) -> bytes:
    if _is_document(event.raw):
        return encode(event.data)
    others = [line for line in event.raw.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*others, b"data: " + encode(event.data), b"\n"])
