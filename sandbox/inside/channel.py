"""How the engine and a supervisor talk.

A request is one byte on the control socket, with descriptors. The first of them is a socket of
the request's own, its *connection*, which carries the request's body and then the replies. So
nothing is multiplexed, and hanging up a connection cancels its request.

macOS may shut a socket down that exists only in a message. So where macOS may be at one end, the
receiver *acknowledges* descriptors, with a byte or by hanging up. The sender holds them until then.
"""

import _socket
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_DESCRIPTORS = 4
ANCILLARY_SIZE = _socket.CMSG_SPACE(4 * MOST_DESCRIPTORS)
Ancillary = list[tuple[int, int, bytes]]


def frame(value: "Any") -> bytes:
    body = marshal.dumps(value)
    return len(body).to_bytes(4, "big") + body


def read_frame(descriptor: int) -> "Any":
    size = int.from_bytes(_read_exactly(descriptor, 4), "big")
    return marshal.loads(_read_exactly(descriptor, size))


def _read_exactly(descriptor: int, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = posix.read(descriptor, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data


def attach(descriptors: list[int]) -> Ancillary:
    numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
    return [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)] if numbers else []


def detach(ancillary: Ancillary) -> list[int]:
    descriptors = [
        int.from_bytes(data[start : start + 4], sys.byteorder)
        for _, _, data in ancillary
        for start in range(0, len(data), 4)
    ]
    for descriptor in descriptors:
        posix.set_inheritable(descriptor, False)
    return descriptors
