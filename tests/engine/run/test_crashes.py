import pytest

from tests.bench.crashes import crash, revision


@pytest.mark.slow
def test_a_run_that_is_killed_at_random_delivers_the_same_tree(tmp_path):
    _, kills = crash(tmp_path, wanted=5, seed=7)
    assert kills >= 5


@pytest.mark.slow
def test_so_does_a_revision(tmp_path):
    _, kills = crash(tmp_path, wanted=2, seed=7, kind=revision)
    assert kills >= 2
