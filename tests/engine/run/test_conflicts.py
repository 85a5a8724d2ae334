"""Conflicts that have no markers, through the command."""

import shutil

import pytest

from tests.support.cluster import Fleet, TemporalServer
from tests.support.missions import wait_until

pytestmark = pytest.mark.slow
CODE = "".join(f"print({number})\n" for number in range(20))


@pytest.fixture
def shared(project):
    """A folder that the test and the workers both see."""
    project.commit({"a.py": CODE, "image": "\0base"})
    (folder := project.root / "shared").mkdir()
    return folder


def start(project, shared, first, second, returned, *flags, attempts=1):
    """Two tasks change one base. `first` is merged, and `second` then runs `returned`."""
    worker = f"""
        if [ $ENGINE_TASK = first ]; then {first}
        elif [ ! -e {shared}/began ]; then
            touch {shared}/began; {second}
            until [ -e {shared}/merged ]; do sleep .05; done
        else cat > {shared}/prompt; git status --porcelain > {shared}/status; {returned}
        fi
    """
    process = project.start_run(
        worker,
        *flags,
        checks=["true"],
        tasks=[{"id": "first", "prompt": "One."}, {"id": "second", "prompt": "Two."}],
        sandbox={"write": [str(shared)]},
        limits={"attempts": attempts},
    )
    project.wait_for("merge.ended")
    (shared / "merged").touch()
    return process


def failures(ran):
    ended = ran.events("attempt.ended")
    return [event["code"] for event in ended if event["status"] == "failed"]


def test_deleted_code_does_not_come_back_under_another_name(project, shared):
    ran = project.finish(start(project, shared, "rm a.py", "mv a.py b.py", "true", attempts=2))
    assert ran.code == 1, ran
    assert ran.statuses == {"first": "passed", "second": "failed"}
    assert failures(ran)[0] == "conflict_unresolved"
    assert [event["unresolved"] for event in ran.events("attempt.saved")[-2:]] == [["b.py"]] * 2
    assert project.changed(ran.branch) == ["a.py"]
    assert (shared / "status").read_text() == "UA b.py\n"
    assert "git add PATH" in (shared / "prompt").read_text()


@pytest.mark.parametrize(
    ("returned", "changed"),
    [("git add b.py", ["a.py", "b.py"]), ("rm b.py", ["a.py"]), ("rm -rf .git", None)],
)
def test_a_worker_resolves_by_staging_or_changing_the_path(project, shared, returned, changed):
    ran = project.finish(start(project, shared, "rm a.py", "mv a.py b.py", returned))
    assert "rename/delete" in (shared / "prompt").read_text()
    if changed is None:
        assert (ran.code, failures(ran)) == (1, ["conflict_unresolved"]), ran
    else:
        assert (ran.code, project.changed(ran.branch)) == (0, changed), ran


def test_half_of_the_markers_is_no_resolution(project, shared):
    returned = "sed -i '/^[=>]/d' a.py; git add a.py"
    ran = project.finish(start(project, shared, "echo 1 >> a.py", "echo 2 >> a.py", returned))
    assert (ran.code, failures(ran)) == (1, ["conflict_unresolved"]), ran


@pytest.mark.parametrize("checkout_survives", [True, False])
def test_a_conflict_outlasts_a_killed_engine(project, shared, checkout_survives):
    returned = f"[ -e {shared}/held ] || {{ touch {shared}/held; sleep 300; }}"
    process = start(project, shared, "echo 1 >> image", "echo 2 >> image", returned)
    wait_until((shared / "held").exists)
    process.kill()
    process.communicate()
    if not checkout_survives:
        (place,) = project.root.glob("home/.cache/*/work/*/tasks/second")
        shutil.rmtree(place)
    ran = project.resume()
    assert (ran.code, failures(ran)) == (1, ["conflict_unresolved"]), ran
    assert project.git("show", f"{ran.branch}:image") == "\0base1\n"


def test_a_conflict_travels_to_another_machine(project, shared):
    returned = f"[ -e {shared}/refused ] && git add image; touch {shared}/refused"
    edits = ("echo 1 >> image", "echo 2 >> image", returned)
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as fleet:
        fleet.add_worker()
        ran = project.finish(start(project, shared, *edits, *fleet.flags, attempts=2))
    assert (ran.code, failures(ran)) == (0, ["conflict_unresolved"]), ran
    assert project.git("show", f"{ran.branch}:image") == "\0base2\n"
