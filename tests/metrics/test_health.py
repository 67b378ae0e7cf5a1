"""Out of memory, crashes and divergence."""

import pytest

from sweeps.metrics import Reader, scrape
from tests.metrics.reading import read

TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 3, in <module>\n    fit()\n'


@pytest.fixture
def outcome(tmp_path):
    def of(text):
        (tmp_path / "a.log").write_text(text)
        return scrape(tmp_path / "a.log").outcome

    return of


@pytest.mark.parametrize(
    "line",
    [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.50 GiB. If reserved memory is large, see docs",
        "[rank1]: RuntimeError: CUDA error: out of memory",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9000 bytes.",
        "ResourceExhaustedError: OOM when allocating tensor with shape[8,8]",
        "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 7 bytes.",
        "Out of memory error on GPU 0. Cannot allocate 1.5GB memory on GPU 0",
        "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch",
        "Out of memory: Killed process 77 (python)",
        "MemoryError",
    ],
)
def test_out_of_memory(line, outcome):
    log = f"step 1 loss 0.5\n{TRACEBACK}{line}\nChildFailedError: \n"
    reader, observations = read(log)
    assert reader.out_of_memory == reader.failure == line
    assert len(observations) == 1
    assert outcome(log) == "oom"


@pytest.mark.parametrize(
    "scare",
    [
        "Allocator ran out of memory. The caller indicates that this is not a failure",
        "Lower the batch size if you run out of memory",
        f"Exception ignored in: <function close>\n{TRACEBACK}OSError: closed",
        "CUDA out of memory, halving the batch\nstep 2 loss 0.4\nstep 3 loss 0.3\nstep 4 loss 0.2",
        f"{TRACEBACK}ValueError: bad sample\nstep 2 loss 0.4",
        "Process finished with exit code 0",
    ],
)
def test_a_scary_line_is_no_failure(scare, outcome):
    log = f"step 1 loss 0.5\n{scare}\n"
    assert outcome(log) == "ok"
    assert read(log)[0].out_of_memory is None


@pytest.mark.parametrize("cause", ["KeyError: 'lr'", "Segmentation fault (core dumped)", "fit.py: error: no such flag"])
def test_the_cause_of_a_crash(cause, outcome):
    log = f"step 1 loss 0.5\n{TRACEBACK}{cause}\ntorch.ChildFailedError: \nbye\n"
    assert read(log)[0].failure == cause
    assert outcome(log) == "crashed"


def test_an_exit_code_after_a_clean_one(outcome):
    assert outcome("finished with exit code 0\nstep 1 loss 0.5\nfinished with exit code 1\n") == "crashed"


@pytest.mark.parametrize(("counter", "lines"), [("epoch", 3), ("step", 10)])
def test_a_loss_that_stays_nan(counter, lines):
    reader = Reader()
    for n in range(lines):
        assert not reader.diverged
        reader.feed(f"{counter} {n} loss nan\n".encode())
    assert reader.diverged


@pytest.mark.parametrize(
    "line",
    [
        "loss 1.7e30",
        "loss 0.5 grad_norm inf",
        "loss 0.5 mask_loss nan",
        "loss 0.5 val_loss nan",
        "acc 0.5 best_loss inf",
    ],
)
def test_what_is_not_divergence(line, outcome):
    assert outcome("".join(f"epoch {n} {line}\n" for n in range(20))) == "ok"


def test_one_overflow_is_not_divergence(outcome):
    assert outcome("step 1 loss inf\nstep 2 loss 0.5\nstep 3 loss inf\n") == "ok"
    assert outcome("step 1 loss 0.5\nstep 2 loss inf\nstep 3 loss nan\n") == "diverged"


def test_a_trainer_that_gives_up(outcome):
    assert outcome(f"step 1 loss 0.5\nLoss is nan, stopping training\n{TRACEBACK}RuntimeError: stop\n") == "diverged"
