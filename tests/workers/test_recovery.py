"""A session goes on after its provider refused a picture, or a history that was too long."""

import base64
import struct

import pytest

from tests.support.model_server import Reply, Status, call
from tests.workers.wires import APIS, COMPLETED, PNG, is_fold
from workers import Attachment, Reset, SetupError

GIF = b"GIF89a" + struct.pack("<HH", 1, 1) + bytes(20)
OVERFLOW = Status(400, code="context_length_exceeded")


def headers(width, height):
    """The start of an image of that size, in each format."""
    webp = b"RIFF\0\0\0\0WEBP"
    less_one = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    thumbnail = b"\xff\xe1\0\x0b\xff\xc0\0\x11\x08\0\1\0\1"
    return [
        PNG[:16] + struct.pack(">II", width, height),
        b"GIF89a" + struct.pack("<HH", width, height),
        b"\xff\xd8" + thumbnail + b"\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", height, width),
        webp + b"VP8 " + bytes(10) + struct.pack("<HH", width, height),
        webp + b"VP8L" + bytes(5) + struct.pack("<I", width - 1 | height - 1 << 14),
        webp + b"VP8X" + bytes(8) + less_one,
    ]


def test_a_context_image_with_a_side_over_the_limit_is_refused(tmp_path):
    file = tmp_path / "f"
    for fitting, tall in zip(headers(8000, 8000), headers(1280, 8001), strict=True):
        for content in (
            fitting,
            tall[:-1],
        ):  # a header that is cut short is the provider's to judge
            file.write_bytes(content)
            assert Attachment.read(file, "shot").is_image
        file.write_bytes(tall)
        with pytest.raises(SetupError, match=r"shot .* 1280x8001 pixels"):
            Attachment.read(file, "shot")


async def test_read_file_attaches_no_image_with_a_side_over_the_limit(rig, server):
    (rig.checkout / "a.png").write_bytes(headers(1280, 9000)[0])
    server.queue("m", call("read_file", path="a.png"), "Done.")
    await rig.run()
    assert "1280x9000 pixels" in server.requests[1].tool_results[0]
    assert b"iVBOR" not in server.requests[1].body


@pytest.mark.parametrize("api", APIS)
async def test_a_refused_picture_becomes_a_note_in_the_saved_history_too(rig, server, api):
    history, agent = rig.folder / "history", rig.agent(model=rig.model(api=api))
    (rig.checkout / "a.png").write_bytes(PNG)
    (rig.checkout / "b.gif").write_bytes(GIF)
    server.strict = True
    reads = [Reply(calls=[call("read_file", path=n)], reasoning="Hm.") for n in ("a.png", "b.gif")]
    server.queue("m", *reads, Status(400), Status(401), "Done.")
    run = await rig.run(agent, history=history)
    assert "going on without b.gif" in run.of(Reset)[0].reason
    assert (await rig.run(agent, history=history)).ended == COMPLETED
    for request in server.requests[3:]:
        assert base64.b64encode(GIF) not in request.body
        assert base64.b64encode(PNG) in request.body
        assert "The attachment was removed" in request.text


async def test_a_refusal_that_outlasts_the_pictures_ends_the_session(rig, server):
    (rig.checkout / "a.png").write_bytes(PNG)
    server.queue("m", *[call("read_file", path="a.png")] * 2)
    server.always("m", Status(400))
    assert (await rig.run()).ended == ("failed", "provider")
    assert [request.body.count(b"iVBOR") for request in server.requests] == [0, 1, 2, 1, 0]


async def test_a_context_picture_is_never_dropped_but_is_named(rig, server):
    server.always("m", Status(400))
    run = await rig.run(attachments=(Attachment("spec.gif", "image/gif", GIF),))
    assert (run.ended, len(server.requests)) == (("failed", "provider"), 1)
    assert "spec.gif" in run.outcome.reason


@pytest.mark.parametrize("context", [None, 400_000])
@pytest.mark.parametrize(
    ("task_words", "turns"),
    [
        pytest.param(4000, [call("run", command=f"seq {n} 300") for n in range(8)], id="long task"),
        pytest.param(1, [[call("run", command=f"seq {n} 9999") for n in range(25)]], id="one turn"),
    ],
)
async def test_an_overflow_is_survived_whatever_window_was_known(
    rig, server, context, task_words, turns
):
    ahead = [*turns, "Done."]

    def reply(request):
        if len(request.body) > 28_000:
            return OVERFLOW
        return "A summary." if is_fold(request) else ahead.pop(0)

    server.always("m", reply)
    model = rig.model(context=context) if context else rig.model()
    run = await rig.run(rig.agent(model=model), prompt="word " * task_words)
    assert (run.ended, run.outcome.text) == (COMPLETED, "Done.")
    assert "shorter history" in run.of(Reset)[0].reason
