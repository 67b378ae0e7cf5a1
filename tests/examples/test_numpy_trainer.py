import numpy as np
import pytest
import yaml

from tests.examples.conftest import variant


@pytest.fixture
def module(runner):
    return runner("train_digits")


def accuracy(module, name, **changes):
    settings = module.Settings(**variant("digits.yaml", name, **changes))
    train, valid = module.load_digits(settings.train_samples, settings.valid_samples)
    trainer = module.Trainer(settings, seed=0)
    with np.errstate(all="ignore"):
        for epoch in range(settings.max_epochs):
            trainer.train_epoch(train, epoch)
        return trainer.evaluate(valid)[1]


def test_gradient_matches_finite_differences(module):
    rng = np.random.default_rng(0)
    network = module.Network([6, 5, 4, 3], amp=False, rng=rng)
    network.parameters = rng.normal(size=network.parameters.shape)
    images, labels = rng.normal(size=(7, 6)), rng.integers(3, size=7)
    gradient = network.backward(module.cross_entropy(network.forward(images), labels)[1])

    def loss_at(parameters):
        network.parameters = parameters
        return module.cross_entropy(network.forward(images), labels)[0]

    centre = network.parameters
    numeric = [(loss_at(centre + step) - loss_at(centre - step)) / 2e-6 for step in 1e-6 * np.eye(len(centre))]
    assert gradient == pytest.approx(numeric, abs=1e-6)


def test_a_larger_batch_wants_a_larger_learning_rate(module):
    assert accuracy(module, "bs256-warmup", batch_size=16, lr=0.01) > 0.87
    assert accuracy(module, "bs256-warmup", batch_size=16, lr=0.13) < 0.6
    assert accuracy(module, "bs256-warmup", lr=0.01) < 0.8
    assert accuracy(module, "bs256-warmup", lr=0.13) > 0.86


def test_warmup_helps_a_high_learning_rate(module):
    without = accuracy(module, "bs256-warmup", lr=0.22, lr_warmup_epochs=0)
    assert accuracy(module, "bs256-warmup", lr=0.22) > without + 0.02


def test_half_precision_loses_small_gradients_unless_they_are_scaled(module):
    rng = np.random.default_rng(0)
    network = module.Network([4, 3], amp=True, rng=rng)
    tiny = np.full(network.forward(rng.normal(size=(2, 4))).shape, 1e-8, np.float32)
    assert not network.backward(tiny).any()
    scaler = module.LossScaler(enabled=True)
    assert scaler.unscale(network.backward(tiny * scaler.scale))[-1] == pytest.approx(2e-8, rel=1e-2)


def test_an_overflow_skips_the_step_and_halves_the_scale(module):
    trainer = module.Trainer(module.Settings(**variant("digits.yaml", "bs64-amp")), seed=0)
    trainer.scaler.scale = 2.0**40
    before = trainer.network.parameters.copy()
    with np.errstate(all="ignore"):
        trainer.train_epoch(module.load_digits(64, 10)[0], 0)
    assert trainer.scaler.scale == 2.0**39
    assert (trainer.network.parameters == before).all()


def test_the_schedule_rises_then_falls(runner):
    factors = [runner("recipe").lr_factor(epoch, epoch + 1, 2, 6) for epoch in range(6)]
    assert factors == pytest.approx([0.5, 1, 1, 0.854, 0.5, 0.146], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("other: {}", "no section 'run'"),
        ("run: {batchsize: 3}", "batchsize"),
        ("run: [", "cannot read"),
        ("run: {enable_amp: 'false'}", "must be true or false"),
    ],
)
def test_a_bad_config_is_named(module, tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        module.read_settings(module.Settings, tmp_path / "config.yaml", "run")


def test_numbers_that_yaml_leaves_as_text_are_numbers(module, tmp_path):
    section = variant("digits.yaml", "base", lr="1e-3", batch_size="48")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"run": section}))
    settings = module.read_settings(module.Settings, tmp_path / "config.yaml", "run")
    assert (settings.lr, settings.batch_size) == (0.001, 48)
