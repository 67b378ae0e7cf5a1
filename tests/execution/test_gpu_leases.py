import dataclasses
import os
import random
import subprocess
from collections import Counter

import pytest

from sweeps.execution.gpu_leases import Claim, Lease, choose
from sweeps.execution.gpus import find_gpus

FOUR = ["a", "b", "c", "d"]


@pytest.fixture
def lease(cards):
    cards({}, {})
    made = []

    def make(sweep, amount=1, **env):
        made.append(Lease(f"/results/{sweep}", amount, {**os.environ, **env}))
        return made[-1]

    yield make
    for one in made:
        if os.path.exists(os.path.join(os.environ["SWEEP_GPU_LEASES"], one._name or "gone")):
            one.close()


def take(lease):
    return [gpu.name for gpu in lease.acquire(find_gpus(os.environ)) or ()]


def test_a_sweep_waits_for_another_and_says_for_which(lease):
    first, second, third = lease("mine"), lease("mine"), lease("yours")
    assert (take(first), take(second), take(third)) == (["0"], ["1"], [])
    assert third.waiting_for.startswith("GPU 0, 1 is used by ") and third.waiting_for.endswith("'s sweep mine")
    second.close()
    assert take(lease("mine")) == [] and take(third) == ["1"]


def test_fractions_of_different_sweeps_fill_one_gpu_first(lease):
    assert [take(lease(str(sweep), 1 / 3)) for sweep in range(3)] == [["0"]] * 3
    assert [take(lease("other", amount)) for amount in (0.6, 0.4, 0.1)] == [["1"], ["1"], []]


def test_a_lease_lasts_as_long_as_any_process_that_holds_it(lease):
    held, waiting = lease("killed", 2), lease("next")
    assert take(held) == ["0", "1"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[held.descriptor]) as supervisor:
        held.close()
        assert take(waiting) == []
        supervisor.kill()
    assert take(waiting) == ["0"]
    waiting.close()
    assert os.listdir(os.environ["SWEEP_GPU_LEASES"]) == []


def test_a_suspended_waiter_is_passed_over(lease):
    holder, suspended, awake = lease("a", 2), lease("b", 2), lease("c", 2)
    assert take(holder) and not take(suspended)
    holder.close()
    assert take(awake) == []
    os.utime(suspended.descriptor, (0, 0))
    assert take(awake) == ["0", "1"]


def test_a_gpu_that_another_program_fills_is_avoided_or_waited_for(lease, cards):
    cards({"used": 9000, "programs": [[os.getpid(), 9000]]}, {"used": 3000, "displays": [[1, 2900]]})
    assert take(lease("s")) == ["1"]
    waiting = lease("s")
    assert take(waiting) == [] and f"(pid {os.getpid()}), with 8.8 of 16 GiB" in waiting.waiting_for
    cards({"used": 9000}, {})  # as seen from a container
    assert take(waiting) == [] and "another process" in waiting.waiting_for
    cards({"used": 300}, {})
    assert take(waiting) == ["0"]


def test_trials_on_a_shared_gpu_do_not_count_as_other_programs(lease, cards):
    cards({})
    assert take(lease("s", 0.25))
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"SWEEP_PROCESS_MARK": "1"}
    ) as trial:
        os.write(trial.stdin.fileno(), b"!")
        trial.stdout.read(1)
        cards({"used": 9000, "programs": [[trial.pid, 9000]]})
        assert take(lease("s", 0.25))
    cards({"used": 9000, "programs": [[os.getpid(), 9000]]})
    assert not take(lease("s", 0.25))


def test_sharing_on_purpose_heeds_only_the_sweeps_own_trials(lease, cards):
    assert take(lease("other", 2))
    cards({"used": 9000, "programs": [[os.getpid(), 9000]]}, {})
    assert [take(lease("s", SWEEP_SHARE_GPUS="1")) for _ in range(3)] == [["0"], ["1"], []]


def test_every_user_can_use_the_folder_whatever_the_first_ones_umask(lease):
    before = os.umask(0o077)
    try:
        first = lease("s")
    finally:
        os.umask(before)
    assert os.stat(os.environ["SWEEP_GPU_LEASES"]).st_mode & 0o7777 == 0o1777
    assert os.fstat(first.descriptor).st_mode & 0o777 == 0o644


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"held": 3}', '{"held": [], "usable": [], "gpus": "x"}'])
def test_a_damaged_file_is_ignored(lease, text):
    os.write(lease("damaged").descriptor, text.encode())
    assert take(lease("s", 2)) == ["0", "1"]


def gpu_time(sweeps, seed):
    """Each (user, sweep, width) always asks for all four GPUs. Returns each sweep's share of the time."""
    draw, now, used = random.Random(seed), 0.0, Counter()
    waiting = [Claim(name, user, width, 0, [], FOUR) for user, name, width in sweeps for _ in range(int(4 / width))]
    waiting = [dataclasses.replace(claim, since=draw.random() - 1) for claim in waiting]
    running = {}
    while now < 60:
        for claim in draw.sample(waiting, len(waiting)) * 2:
            others = [other for other in (*waiting, *running.values()) if other is not claim]
            if claim in waiting and (keys := choose(claim, others)):
                waiting.remove(claim)
                running[now + (seconds := draw.uniform(0.5, 1.5))] = dataclasses.replace(claim, held=keys)
                used[claim.sweep] += seconds * claim.gpus
        assert all(sum(min(claim.gpus, 1) for claim in running.values() if key in claim.held) <= 1 for key in FOUR)
        now = min(running)
        waiting.append(dataclasses.replace(running.pop(now), held=[], since=now + draw.random() / 1e6))
    return {name: amount / (4 * now) for name, amount in used.items()}


@pytest.mark.parametrize("seed", range(2))
def test_users_get_equal_shares_however_many_sweeps_they_run(seed):
    shares = gpu_time([("ann", "a1", 1), ("ann", "a2", 1), ("bob", "b", 1)], seed)
    assert shares == pytest.approx({"a1": 0.25, "a2": 0.25, "b": 0.5}, abs=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_neither_wide_nor_narrow_trials_starve(seed):
    shares = gpu_time([("ann", "wide", 4), ("bob", "narrow", 1)], seed)
    assert min(shares["wide"], shares["narrow"]) > 0.35
