import json

import pytest
import yaml

from sweeps.jobs.build import notify_command
from sweeps.jobs.secrets import masked, masked_env, revealed
from tests.sweep_file.conftest import job_for

SECRET = "made-up-key-0123456789"
SPACE = "{token: {value: '${envvar:API_KEY}', new: true}}"


def test_no_job_or_dry_run_holds_a_variables_value(load_with_variants, monkeypatch, cli):
    monkeypatch.setenv("API_KEY", SECRET)
    loaded = load_with_variants(
        command="run ${sweep.config} ${sweep.variant} ${args_json_file} --key=${envvar:API_KEY} ${args_override_hydra}",
        space=SPACE,
        env="{A: '${envvar:API_KEY}'}",
        notify="tell ${envvar:API_KEY}",
    )
    job = job_for(loaded, lr=0.1, batch_size=32)
    assert SECRET not in repr(job) + loaded.sweep.model_dump_json()
    assert [revealed(text).count(SECRET) for text in (str(job.command), job.env["A"], *job.files.values())] == [
        2,
        1,
        1,
        1,
    ]
    assert notify_command(loaded.sweep) == ("tell", SECRET)
    shown = cli("run", loaded.path, "--dry-run").stdout
    assert '--key="$API_KEY"' in shown
    assert SECRET not in shown


@pytest.mark.parametrize("value", ['a: "b" \\ #c', "123456", "no"])
def test_a_value_that_needs_quotes_arrives_whole(load_with_variants, monkeypatch, value):
    monkeypatch.setenv("API_KEY", value)
    loaded = load_with_variants(command="run ${sweep.config} ${sweep.variant} ${args_json}", space=SPACE)
    job = job_for(loaded, lr=0.1, batch_size=32)
    assert yaml.safe_load(revealed(job.files["only-7.yaml"]))["only-7"]["token"] == value
    assert json.loads(revealed(job.command[-1]))["token"] == value
    assert any("stored with each trial" in warning for warning in loaded.warnings)


def test_literal_secrets_are_masked(load):
    secret = {"HF_TOKEN": SECRET, "PGPASSWORD": "hunter22", "DB": "postgres://me:pw@db/x", "X": "a1" * 20}
    plain = {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "512", "DATA": "/data/keys", "API_KEY": "${envvar:HOME}"}
    assert masked_env(secret | plain) == dict.fromkeys(secret, "***") | plain
    assert (
        masked(load(env=json.dumps(secret | plain)).sweep, f"env HF_TOKEN={SECRET} A=512") == "env HF_TOKEN=*** A=512"
    )
