"""How much of each request repeats the one before it, which is what a provider's cache can serve.

Run it as `python -m tests.bench.prefix`. A scripted model reads a new file in every turn.
"""

import itertools
import os.path
import statistics
import tempfile
from pathlib import Path

import attrs
import trio

from tests.support.model_server import ModelServer, Reply, call
from tests.workers.rig import Rig
from tests.workers.wires import APIS, is_fold

GOAL = "Read every module, and then say which of them is the longest."


@attrs.frozen
class Report:
    turns: int
    folds: int
    largest: int  # input tokens, at the server's four bytes a token
    goal_kept: bool  # in every turn's request
    repeated: float  # the mean share of a request's bytes, outside folds
    least: float


async def measure(folder, api, turns, budget):
    numbers = itertools.count(1)

    def reply(request):
        if is_fold(request):
            return "The modules read so far were all short. " * 20
        if (number := next(numbers)) == turns:
            return "Done."
        return Reply("Next.", [call("read_file", path=f"m{number}.py")], reasoning="One more.")

    with ModelServer(strict=True) as server:
        rig = Rig(folder, server)
        for number in range(turns):
            (rig.checkout / f"m{number}.py").write_text(f"value = compute({number})\n" * 40)
        server.always("m", reply)
        agent = rig.agent(model=rig.model(api=api), context_budget=budget, max_turns=turns)
        run = await rig.run(agent, prompt=GOAL)
    assert run.ended == ("completed", None), run.outcome
    shares = [
        len(os.path.commonprefix([before.body, after.body])) / len(after.body)  # noqa: RUF071
        for before, after in itertools.pairwise(server.requests)
        if not is_fold(before) and not is_fold(after)
    ]
    return Report(
        turns=run.outcome.turns,
        folds=sum(map(is_fold, server.requests)),
        largest=max(request.billed.input for request in server.requests),
        goal_kept=all(GOAL.encode() in request.body for request in server.requests),
        repeated=statistics.mean(shares),
        least=min(shares),
    )


def main():
    for api in APIS:
        with tempfile.TemporaryDirectory() as folder:
            report = trio.run(measure, Path(folder), api, 300, 16_000)
        print(
            f"{api:10} {report.turns} turns, {report.folds} folds, largest request "
            f"{report.largest} tokens; repeated prefix: mean {report.repeated:.1%}, "
            f"least {report.least:.1%}"
        )


if __name__ == "__main__":
    main()
