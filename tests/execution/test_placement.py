import heapq
import random

import pytest

from sweeps.core.job import Job, Resources
from sweeps.core.objective import Objective
from sweeps.execution.messages import ClusterState, Machine
from sweeps.execution.placement import Scheduler


def cluster_of(*nodes, parallel=None, embedded=False, on_demand=(), shapes=()):
    scheduler = Scheduler(parallel, owns_cpus=embedded)
    scheduler.update(
        ClusterState(tuple(Machine(str(i), node) for i, node in enumerate(nodes)), on_demand, bool(on_demand))
    )
    scheduler.shapes.update(shapes)
    return scheduler


def start(scheduler, number, needs):
    scheduler.add(Job(number, ("train",), "/w", f"/r/{number}", Objective("loss", "minimize"), needs))
    return scheduler.launches()


def fill(scheduler, needs):
    launches = []
    while scheduler.has_room():
        launches += start(scheduler, len(scheduler.running) + len(scheduler.waiting), needs)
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
    scheduler = cluster_of(node, **options)
    launches = fill(scheduler, needs)
    assert (len(launches), launches[0].threads, scheduler.waiting) == (slots, threads, [])


def test_a_narrow_trial_fills_a_gap_until_only_overtakers_are_in_the_way():
    scheduler = cluster_of({"GPU": 4}, shapes=[Resources(gpus=1)])
    assert start(scheduler, 0, Resources(gpus=2))
    assert not start(scheduler, 1, Resources(gpus=4))
    assert scheduler.has_room() and start(scheduler, 2, Resources(gpus=1))
    scheduler.release(0)
    assert not scheduler.has_room() and not start(scheduler, 3, Resources(gpus=1))
    scheduler.release(2)
    assert [launch.job.number for launch in scheduler.launches()] == [1]


@pytest.mark.parametrize("wide", [Resources(gpus=4), Resources(gpus=4, nodes=2)])
@pytest.mark.parametrize("seed", range(5))
def test_an_endless_stream_of_narrow_trials_starves_no_wide_one(seed, wide):
    scheduler, draw = cluster_of({"GPU": 4}, {"GPU": 4}, {"GPU": 4}), random.Random(seed)
    now, number, ends, asked_at = 0, 0, [], None
    while now < 50:
        launches = scheduler.launches()
        while scheduler.has_room():
            number += 1
            asked_at = now if number == 30 else asked_at
            launches += start(scheduler, number, wide if number == 30 else Resources(gpus=1))
        for launch in launches:
            if launch.job.resources == wide:
                assert now - asked_at <= 2  # two of the longest trials
                return
            heapq.heappush(ends, (now + draw.uniform(0.2, 1), launch.job.number))
        now, ended = heapq.heappop(ends)
        scheduler.release(ended)
    pytest.fail("the wide trial never started")


def test_narrow_trials_leave_whole_nodes_free():
    scheduler = cluster_of({"GPU": 2}, {"GPU": 2})
    assert start(scheduler, 0, Resources(gpus=1))[0].nodes == start(scheduler, 1, Resources(gpus=1))[0].nodes


def test_an_autoscaler_is_asked_for_what_it_could_start_and_no_more():
    scheduler = cluster_of({"CPU": 2}, on_demand=(Machine("big", {"CPU": 8, "GPU": 4}, count=2),))
    assert scheduler.has_gpus and scheduler.why_never(Resources(gpus=4, nodes=2)) is None
    assert "up to 2 nodes with 4 GPUs" in scheduler.why_never(Resources(gpus=8))
    assert fill(scheduler, Resources(gpus=4)) == []
    assert scheduler.demand() == {0: [{"GPU": 4}], 1: [{"GPU": 4}]}


def test_an_unknown_accelerator_lists_the_known_ones():
    scheduler = cluster_of({"GPU": 1, "accelerator_type:T4": 1})
    assert "accelerator types: T4" in scheduler.why_never(Resources(gpus=1, accelerator="H100"))
