import heapq
import random

import pytest

from sweeps.core.job import Job, Resources
from sweeps.core.objective import Objective
from sweeps.execution.messages import ClusterState, Machine
from sweeps.execution.placement import Placement


def cluster_of(*nodes, parallel=None, embedded=False, on_demand=(), shapes=()):
    placement = Placement(parallel, owns_cpus=embedded)
    placement.update(
        ClusterState(
            tuple(Machine(str(i), {"CPU": 8} | node, name=f"n{i}") for i, node in enumerate(nodes)),
            on_demand,
            bool(on_demand),
        )
    )
    placement.shapes.update(shapes)
    return placement


def start(placement, number, needs, **fields):
    placement.add(
        Job(number, ("train",), "/w", f"/r/{number}", Objective("loss", "minimize"), resources=needs, **fields)
    )
    return placement.launches()


def fill(placement, needs):
    launches = []
    while placement.has_room():
        launches += start(placement, len(placement.running) + len(placement.waiting), needs)
    return launches


@pytest.mark.parametrize(
    ("node", "needs", "options", "slots", "threads"),
    [
        ({"CPU": 8}, Resources(), {}, 8, 1),
        ({"CPU": 8}, Resources(), {"parallel": 2, "embedded": True}, 2, 4),
        ({"CPU": 2}, Resources(), {"parallel": 7, "embedded": True}, 7, 1),
        ({"CPU": 2}, Resources(), {"parallel": 7}, 2, 1),
        ({"CPU": 2}, Resources(cpus=1), {"parallel": 7, "embedded": True}, 2, 1),
        ({"CPU": 8}, Resources(cpus=3), {}, 2, 3),
        ({"CPU": 2, "GPU": 8}, Resources(gpus=1), {}, 8, 1),
        ({"CPU": 32, "GPU": 4}, Resources(gpus=1), {}, 4, 8),
        ({"CPU": 32, "GPU": 4}, Resources(gpus=2), {}, 2, 8),
        ({"CPU": 12, "GPU": 2}, Resources(gpus=1 / 3), {}, 6, 2),
        ({"CPU": 12, "GPU": 2}, Resources(gpus=0.4), {}, 4, 2),
    ],
)
def test_slots_and_threads(node, needs, options, slots, threads):
    placement = cluster_of(node, **options)
    launches = fill(placement, needs)
    assert (len(launches), launches[0].threads, placement.waiting) == (slots, threads, [])


def test_a_narrow_trial_fills_a_gap_until_only_overtakers_are_in_the_way():
    placement = cluster_of({"GPU": 4}, shapes=[Resources(gpus=1)])
    assert start(placement, 0, Resources(gpus=2))
    assert not start(placement, 1, Resources(gpus=4))
    assert placement.has_room() and start(placement, 2, Resources(gpus=1))
    placement.release(0)
    assert not placement.has_room() and not start(placement, 3, Resources(gpus=1))
    placement.release(2)
    assert [launch.job.number for launch in placement.launches()] == [1]


@pytest.mark.parametrize("wide", [Resources(gpus=4), Resources(gpus=4, nodes=2)])
@pytest.mark.parametrize("seed", range(5))
def test_an_endless_stream_of_narrow_trials_starves_no_wide_one(seed, wide):
    placement, draw = cluster_of({"GPU": 4}, {"GPU": 4}, {"GPU": 4}), random.Random(seed)
    now, number, ends, asked_at = 0, 0, [], None
    while now < 50:
        launches = placement.launches()
        while placement.has_room():
            number += 1
            asked_at = now if number == 30 else asked_at
            launches += start(placement, number, wide if number == 30 else Resources(gpus=1))
        for launch in launches:
            if launch.job.resources == wide:
                assert now - asked_at <= 2  # two of the longest trials
                return
            heapq.heappush(ends, (now + draw.uniform(0.2, 1), launch.job.number))
        now, ended = heapq.heappop(ends)
        placement.release(ended)
    pytest.fail("the wide trial never started")


def test_narrow_trials_leave_whole_nodes_free():
    placement = cluster_of({"GPU": 2}, {"GPU": 2})
    assert start(placement, 0, Resources(gpus=1))[0].nodes == start(placement, 1, Resources(gpus=1))[0].nodes


def test_an_autoscaler_is_asked_for_what_it_could_start_and_no_more():
    placement = cluster_of({"CPU": 2}, on_demand=(Machine("big", {"CPU": 8, "GPU": 4}, count=2),))
    assert placement.has_gpus and placement.why_never(Resources(gpus=4, nodes=2)) is None
    assert "up to 2 nodes with 4 GPUs" in placement.why_never(Resources(gpus=8))
    assert fill(placement, Resources(gpus=4)) == []
    assert {number: bundles[0]["GPU"] for number, bundles in placement.demand().items()} == {0: 4, 1: 4}


def test_an_unknown_accelerator_lists_the_known_ones():
    placement = cluster_of({"GPU": 1, "accelerator_type:T4": 1})
    assert "accelerator types: T4" in placement.why_never(Resources(gpus=1, accelerator="H100"))


def test_a_node_with_no_cpus_gets_no_trials():
    assert [launch.nodes for launch in fill(cluster_of({"CPU": 0, "GPU": 2}, {"GPU": 1}), Resources(gpus=1))] == [
        ("1",)
    ]
    alone = cluster_of({"CPU": 0, "GPU": 2})
    assert not alone.has_gpus and "no CPUs gets no trials" in alone.why_never(Resources(gpus=1))


def test_a_new_limit_applies_while_trials_run():
    placement = cluster_of({"CPU": 2}, parallel=2, embedded=True)
    assert len(fill(placement, Resources())) == 2
    placement.set_parallel(5)
    assert len(fill(placement, Resources())) == 3
    placement.set_parallel(1)
    placement.release(0)
    assert not placement.has_room()


def test_nothing_is_set_aside_that_some_trial_cannot_do_without():
    placement = cluster_of({"GPU": 2}, {"GPU": 2}, shapes=[Resources(gpus=2)])
    answers = [placement.exclude(*what) for what in (("n0", "1"), ("n1", "0"), ("n1", None), ("elsewhere", None))]
    assert answers == [True, False, False, False]
    assert len(fill(placement, Resources(gpus=1))) >= 3 == len(placement.running)


def test_a_trial_goes_on_where_its_files_are():
    placement = cluster_of({"GPU": 1}, {"GPU": 1})
    (first,) = start(placement, 0, Resources(gpus=1))
    placement.move(0, first.nodes, shares_folder=False)
    placement.release(0)
    assert start(placement, 1, Resources(gpus=1))[0].nodes == first.nodes
    assert not start(placement, 0, Resources(gpus=1), resume=True)
    placement.release(1)
    assert [(launch.nodes, launch.pinned) for launch in placement.launches()] == [(first.nodes, True)]
