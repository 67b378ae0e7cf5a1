import pytest

from sweeps.configs import recognise_roles

NAMES = {
    "lr": "lr learning_rate learningRate learning-rate SOLVER.BASE_LR optimizer.init_args.lr lr0 blr max_lr "
    "Optimizer.lr.learning_rate optim.lr.base optim.lr_initial actor_lr train.optim_g.lr baselr lr_rate",
    "batch_size": "batch_size batchSize bs batch SOLVER.IMS_PER_BATCH per_device_train_batch_size data.samples_per_gpu "
    "train_micro_batch_size_per_gpu DataLoader.Train.sampler.batch_size dataset.max_tokens bsize batch_size.value",
    "warmup": "warmup lr_warmup_epochs scheduler.num_warmup_steps warm_up_steps warmup_ratio warmup.steps t_warmup "
    "lr_warmup_scheduler.warmup_duration burn_in warmupsteps warmup_epoches noam_warmup_steps",
    "amp": "amp use_amp fp16 SOLVER.AMP.ENABLED mixed_precision train.fp16_run bf16.enabled use_bfloat16",
}
DECOYS = (
    "min_lr lr_decay lr_gamma warmup_lr WARMUP_START_LR final_lr lr_scheduler.step_size lr_scheduler.gamma lr_backbone "
    "TEST.BATCH_SIZE valid_batch_size EvalReader.batch_size ROI_HEADS.BATCH_SIZE_PER_IMAGE batch_norm base_batch_size "
    "accumulate_grad_batches WARMUP_FACTOR warmup_momentum warmup.lr ema.warmup_steps profiler.warmup kl_warmup "
    "minlr testbatchsize fp16.loss_scale amp_init_scale max_tokens"
)


@pytest.mark.parametrize(("role", "key"), [(role, key) for role, keys in NAMES.items() for key in keys.split()])
def test_names(role, key):
    assert recognise_roles({key: [1]}) == {role: key}


@pytest.mark.parametrize("key", DECOYS.split())
def test_a_decoy_gets_no_role_even_alone(key):
    assert recognise_roles({key: [1, 2]}) == {}


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ("optimizer.lr", "model.layer.lr"),
        ("lr", "backbone_lr"),
        ("optim.lr", "optim.groups.0.lr"),
        ("train.batch_size", "sampling.batch_size"),
        ("lr_config.warmup_iters", "lr_config.warmup_ratio"),
    ],
)
def test_the_plainer_name_wins_even_if_only_the_other_varies(winner, loser):
    assert list(recognise_roles({loser: [1, 2], winner: [1, 1]}).values()) == [winner]


def test_values_must_fit():
    samples = {"lr": ["${optim.lr}"], "optim.lr": [0.1], "batch": [True], "warmup": ["linear"], "precision": [0.001]}
    assert recognise_roles(samples) == {"lr": "optim.lr"}


@pytest.mark.parametrize(
    ("samples", "key"),
    [
        ({"fp16": [False], "bf16": [True]}, "bf16"),
        ({"warmup_steps": [0], "warmup_ratio": [0.06]}, "warmup_ratio"),
        ({"amp": [False], "amp_dtype": ["float16"]}, "amp"),
        ({"optim.lr": ["${tuned.rate}"], "tuned.rate": [0.3]}, "tuned.rate"),
    ],
)
def test_the_role_goes_to_the_key_that_is_in_force(samples, key):
    assert list(recognise_roles(samples).values()) == [key]
