"""A large tree's checkouts are used again, and no check may notice."""

import pytest

FILES = {f"src/{n // 100}/{n}.txt": "as committed\n" for n in range(1000)}
SPOIL = "echo left > ignored; mkdir -p src/empty; touch $HOME/mark"
CLEAN = (
    "test ! -e ignored && test ! -e src/empty && test ! -e $HOME/mark && test -e src/1/100.txt"
    " && test -z $(git status --porcelain) && grep -q committed src/0/0.txt"
)


@pytest.mark.slow
def test_a_check_sees_nothing_of_a_worker_or_an_earlier_check(project):
    project.commit({**FILES, ".gitignore": "ignored\n"})
    ran = project.run(
        f"{CLEAN} && touch $ENGINE_ITEM && {{ {SPOIL}; }}",
        checks=[f"{CLEAN} && {{ {SPOIL}; echo spoilt > src/0/0.txt; rm -r src/1; }}"],
        tasks=[{"id": "t", "for_each": ["a", "b", "c"]}],
        limits={"parallel": 1, "attempts": 1},
    )
    assert ran.code == 0, ran
    assert {event["status"] for event in ran.events("check.ended")} == {"passed"}
    assert project.changed(ran.branch) == ["a", "b", "c"]
    assert not list(project.root.glob("home/.cache/*/work/*"))
