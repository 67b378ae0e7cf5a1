from datetime import timedelta

import pytest

import sweeps

SWEEP = {
    "name": "s",
    "command": "echo ${x}",
    "space": {"x": [1, 2]},
    "objective": {"metric": "loss", "goal": "minimize"},
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("trials", "3"),
        ("trials", 0),
        ("parallel", 1.5),
        ("parallel", True),
        ("name", 5),
        ("results", None),
        ("address", 6379),
        ("stop_after", timedelta(hours=1)),
        ("stop_after", -1),
        ("sampler", "tpe"),
        ("sampler", lambda: 3),
    ],
)
def test_a_bad_argument_raises_spec_error(name, value):
    with pytest.raises(sweeps.SpecError, match=f"(?i){name}"):
        sweeps.run(SWEEP, dry_run=True, **{name: value})
