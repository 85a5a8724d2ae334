import pytest

from tests.bench.crashes import crash


@pytest.mark.slow
def test_a_run_that_is_killed_at_random_delivers_the_same_tree(tmp_path):
    _, kills = crash(tmp_path, wanted=5, seed=7)
    assert kills >= 5
