from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from featurestore.build.batches import batched
from featurestore.build.workers import Workers


def test_tasks_start_in_the_order_given():
    results = []
    Workers(1).each([partial(int, number) for number in range(12)], results.append)
    assert results == list(range(12))


@given(st.lists(st.integers(0, 10**8)), st.integers(1, 16))
def test_batches_hold_everything_once_with_the_costliest_first(costs, workers):
    batches = list(batched(costs, int, workers))
    assert all(batches)
    assert [cost for batch in batches for cost in batch] == sorted(costs, reverse=True)
