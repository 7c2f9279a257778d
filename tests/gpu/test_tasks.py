"""Which launches may run side by side."""

from hypothesis import given
from hypothesis import strategies as st

from singa.engine.devices.gpu.cuda.tasks import Task, assign_streams, dependencies

SPANS = st.lists(
    st.builds(lambda start, size: range(start, start + size), st.integers(0, 30), st.integers(0, 6)), max_size=3
)


def task(reads=(), writes=()):
    return Task(print, reads, writes)


def addresses(*spans):
    return {address for span in spans for address in span}


def conflict(one, other):
    return bool(addresses(*one.writes) & addresses(*other.reads, *other.writes))


@given(st.lists(st.builds(task, SPANS, SPANS), max_size=12))
def test_a_task_follows_exactly_those_that_a_chain_of_conflicts_joins_it_to(tasks):
    found, expected = [], []
    for index, (one, waits) in enumerate(zip(tasks, dependencies(tasks), strict=True)):
        direct = [at for at, other in enumerate(tasks[:index]) if conflict(one, other) or conflict(other, one)]
        found.append(set(waits).union(*(found[at] for at in waits)))
        expected.append(set(direct).union(*(expected[at] for at in direct)))
        assert not any(found[at] & set(waits) for at in waits), "a wait that another one implies"
    assert found == expected


def test_the_longest_chain_keeps_the_first_stream_and_branches_get_their_own():
    waits = [[], [0], [0], [1], [2], [2], [5], [6], [3, 4, 7]]
    assert assign_streams(waits, 4) == [0, 1, 0, 1, 2, 0, 0, 0, 0]
    assert assign_streams(waits, 1) == [0] * len(waits)
    assert assign_streams([[], [], [1], [0, 2]], 4) == [1, 0, 0, 0]
