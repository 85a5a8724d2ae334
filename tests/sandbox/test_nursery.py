import traceback

import pytest
import trio

from engine.errors import Trouble
from sandbox import open_nursery


async def fail_together(*errors):
    """Each fails as the one before it cancels it, so their order in the group is known."""

    async def fail(error, after):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                for _ in range(3 * after):
                    await trio.lowlevel.checkpoint()
            raise error

    async with open_nursery() as nursery:
        for after, error in enumerate(errors):
            nursery.start_soon(fail, error, after)
        nursery.cancel_scope.cancel()


async def test_a_bug_goes_before_expected_failures_and_all_are_shown():
    with pytest.raises(KeyError) as caught:
        await fail_together(Trouble("full"), OSError("gone"), KeyError("one"), TypeError("two"))
    shown = "".join(traceback.format_exception(caught.value))
    for part in ("Trouble: full", "OSError: gone", "KeyError: 'one'", "TypeError: two"):
        assert part in shown


async def test_the_first_expected_failure_is_raised_and_repeats_are_said_once():
    first = Trouble("full")
    with pytest.raises(Trouble) as caught:
        await fail_together(first, first, Trouble("full"), OSError("gone"), OSError("gone"))
    assert caught.value.__notes__ == ["At the same time: OSError: gone"]


async def test_nested_groups_and_their_notes_are_kept():
    inner = OSError("gone")
    inner.add_note("from a nursery further in")
    with pytest.raises(AssertionError) as caught:
        await fail_together(Trouble("full"), ExceptionGroup("", [inner, AssertionError()]))
    assert "from a nursery further in" in caught.value.__notes__
