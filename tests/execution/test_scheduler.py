import heapq
import random

import pytest

from sweeps.events import Goal, Needs, Order
from sweeps.execution.messages import Census, Machine
from sweeps.execution.scheduler import Scheduler


def cluster_of(*nodes, parallel=None, embedded=False, on_demand=(), shapes=()):
    scheduler = Scheduler(parallel, owns_cpus=embedded)
    scheduler.update(Census(tuple(Machine(str(i), node) for i, node in enumerate(nodes)), on_demand, bool(on_demand)))
    scheduler.shapes.update(shapes)
    return scheduler


def start(scheduler, number, needs):
    scheduler.add(Order(number, ("train",), "/w", f"/r/{number}", Goal("loss", False), needs))
    return scheduler.launches()


def fill(scheduler, needs):
    launches = []
    while scheduler.wants_more():
        launches += start(scheduler, len(scheduler.running) + len(scheduler.waiting), needs)
    return launches


@pytest.mark.parametrize(
    ("node", "needs", "options", "slots", "threads"),
    [
        ({"CPU": 8}, Needs(), {}, 8, 1),
        ({"CPU": 8}, Needs(), {"parallel": 2, "embedded": True}, 2, 4),
        ({"CPU": 2}, Needs(), {"parallel": 7, "embedded": True}, 7, 1),
        ({"CPU": 2}, Needs(), {"parallel": 7}, 2, 1),
        ({"CPU": 2}, Needs(cpus=1), {"parallel": 7, "embedded": True}, 2, 1),
        ({"CPU": 8}, Needs(cpus=3), {}, 2, 3),
        ({"CPU": 2, "GPU": 8}, Needs(gpus=1), {}, 8, 1),
        ({"CPU": 32, "GPU": 4}, Needs(gpus=1), {}, 4, 8),
        ({"CPU": 32, "GPU": 4}, Needs(gpus=2), {}, 2, 8),
        ({"CPU": 12, "GPU": 2}, Needs(gpus=1 / 3), {}, 6, 2),
        ({"CPU": 12, "GPU": 2}, Needs(gpus=0.4), {}, 4, 2),
    ],
)
def test_slots_and_threads(node, needs, options, slots, threads):
    scheduler = cluster_of(node, **options)
    launches = fill(scheduler, needs)
    assert (len(launches), launches[0].threads, scheduler.waiting) == (slots, threads, [])


def test_a_narrow_trial_fills_a_gap_until_only_overtakers_are_in_the_way():
    scheduler = cluster_of({"GPU": 4}, shapes=[Needs(gpus=1)])
    assert start(scheduler, 0, Needs(gpus=2))
    assert not start(scheduler, 1, Needs(gpus=4))
    assert scheduler.wants_more() and start(scheduler, 2, Needs(gpus=1))
    scheduler.release(0)
    assert not scheduler.wants_more() and not start(scheduler, 3, Needs(gpus=1))
    scheduler.release(2)
    assert [launch.order.number for launch in scheduler.launches()] == [1]


@pytest.mark.parametrize("wide", [Needs(gpus=4), Needs(gpus=4, nodes=2)])
@pytest.mark.parametrize("seed", range(5))
def test_an_endless_stream_of_narrow_trials_starves_no_wide_one(seed, wide):
    scheduler, draw = cluster_of({"GPU": 4}, {"GPU": 4}, {"GPU": 4}), random.Random(seed)
    now, number, ends, asked_at = 0, 0, [], None
    while now < 50:
        launches = scheduler.launches()
        while scheduler.wants_more():
            number += 1
            asked_at = now if number == 30 else asked_at
            launches += start(scheduler, number, wide if number == 30 else Needs(gpus=1))
        for launch in launches:
            if launch.order.needs == wide:
                assert now - asked_at <= 2  # two of the longest trials
                return
            heapq.heappush(ends, (now + draw.uniform(0.2, 1), launch.order.number))
        now, ended = heapq.heappop(ends)
        scheduler.release(ended)
    pytest.fail("the wide trial never started")


def test_narrow_trials_leave_whole_nodes_free():
    scheduler = cluster_of({"GPU": 2}, {"GPU": 2})
    assert start(scheduler, 0, Needs(gpus=1))[0].nodes == start(scheduler, 1, Needs(gpus=1))[0].nodes


def test_an_autoscaler_is_asked_for_what_it_could_start_and_no_more():
    scheduler = cluster_of({"CPU": 2}, on_demand=(Machine("big", {"CPU": 8, "GPU": 4}, count=2),))
    assert scheduler.has_gpus and scheduler.why_never(Needs(gpus=4, nodes=2)) is None
    assert "up to 2 nodes with 4 GPUs" in scheduler.why_never(Needs(gpus=8))
    assert fill(scheduler, Needs(gpus=4)) == []
    assert scheduler.demand() == {0: [{"GPU": 4}], 1: [{"GPU": 4}]}


def test_an_unknown_accelerator_lists_the_known_ones():
    scheduler = cluster_of({"GPU": 1, "accelerator_type:T4": 1})
    assert "accelerator types: T4" in scheduler.why_never(Needs(gpus=1, accelerator="H100"))
