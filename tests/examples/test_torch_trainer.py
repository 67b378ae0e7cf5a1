import struct

import numpy as np
import pytest

from tests.examples.conftest import variant

torch = pytest.importorskip("torch")


@pytest.fixture
def make_trainer(runner):
    module = runner("train_resnet")
    torch.set_num_threads(1)

    def make(processes=1, **changes):
        small = {"batch_size": 16, "digits_samples": 64, "max_epochs": 3}
        settings = module.Settings(**variant("resnet.yaml", "bs128", **small | changes))
        return module.Trainer(settings, module.load_task(settings), module.Ranks(torch.device("cpu"), 0, processes), 0)

    return make


def write_cifar100(folder, pixels, labels):
    """The training file, in the opcodes of Python 2: byte strings, and an array of the NumPy of that time."""

    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    def numbers(values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\1\x87R(K\3" + text(b"|") + b"NNN" + numbers([-1, -1, 0]) + b"tb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    entries = {
        b"batch_label": text(b"training batch 1 of 1"),
        b"fine_labels": b"](" + numbers(labels) + b"e",
        b"coarse_labels": b"](" + numbers(label // 5 for label in labels) + b"e",
        b"data": empty + b"(K\1" + numbers(pixels.shape) + b"\x86" + dtype + b"\x89" + text(pixels.tobytes()) + b"tb",
    }
    path = folder / "cifar-100-python" / "train"
    path.parent.mkdir()
    path.write_bytes(b"\x80\2}(" + b"".join(text(key) + value for key, value in entries.items()) + b"u.")
    return path


@pytest.mark.filterwarnings("ignore:.*align should be passed")
def test_cifar100_is_read_plane_by_plane_and_trains_resnet18(make_trainer, tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 200, (10, 3072), np.uint8)
    pixels[3, 1024 + 5 * 32 + 7] = 255  # green, row 5, column 7
    write_cifar100(tmp_path, pixels, range(90, 100))
    monkeypatch.setenv("CIFAR100_DIR", str(tmp_path))
    trainer = make_trainer(batch_size=4, lr=0.001)

    train, valid = trainer.task.train, trainer.task.valid
    assert (train.labels.tolist(), valid.labels.tolist()) == (list(range(90, 99)), [99])
    assert np.unravel_index(train.images.argmax(), train.images.shape) == (3, 1, 5, 7)
    assert sum(weights.numel() for weights in trainer.model.parameters()) == 11_220_132
    assert trainer.train_epoch(0) == pytest.approx(np.log(100), abs=1)


@pytest.mark.filterwarnings("ignore:.*align should be passed")
def test_missing_or_torn_cifar100_is_an_error_and_no_fall_back(make_trainer, tmp_path, monkeypatch):
    monkeypatch.setenv("CIFAR100_DIR", str(tmp_path))
    with pytest.raises(SystemExit, match="no CIFAR-100 in"):
        make_trainer()
    path = write_cifar100(tmp_path, np.zeros((2, 3072), np.uint8), [1, 2])
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(SystemExit, match="is not CIFAR-100's training file"):
        make_trainer()


def test_augmentation_gives_shifts_and_mirror_images(runner):
    torch.manual_seed(0)
    image = torch.rand(3, 6, 6)
    padded = torch.nn.functional.pad(image, [1] * 4)
    crops = [padded[:, row : row + 6, column : column + 6] for row in range(3) for column in range(3)]
    expected = torch.stack(crops + [crop.flip(2) for crop in crops])
    augmented = runner("train_resnet").crop_and_flip(image.expand(400, -1, -1, -1), margin=1)
    assert torch.equal(augmented.unique(dim=0), expected.unique(dim=0))


@pytest.mark.parametrize(("amp", "dtype"), [(False, torch.float32), (True, torch.float16)])
def test_amp_and_channels_last_reach_the_convolutions(make_trainer, amp, dtype):
    trainer = make_trainer(enable_amp=amp)
    seen = set()
    trainer.model[2].residual[0][0].register_forward_hook(
        lambda _, inputs, output: seen.add((output.dtype, output.is_contiguous(memory_format=torch.channels_last)))
    )
    trainer.train_epoch(0)
    assert seen == {(dtype, True)}
    assert (trainer.scaler.get_scale() > 1) == amp


@pytest.mark.parametrize("amp", [False, True])
def test_a_resumed_run_ends_as_an_unbroken_one(make_trainer, runner, tmp_path, amp, capsys):
    unbroken, first, resumed = (make_trainer(enable_amp=amp) for _ in range(3))
    runner("train_resnet").train(unbroken, None)
    first.train_epoch(0)
    first.save(tmp_path / "checkpoint.pt", 1)
    capsys.readouterr()
    runner("train_resnet").train(resumed, tmp_path / "checkpoint.pt")

    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[2:]] == ["2/3", "3/3"]
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_another_runs_checkpoint_is_refused(make_trainer, tmp_path):
    make_trainer().save(tmp_path / "checkpoint.pt", 1)
    with pytest.raises(SystemExit, match="another lr"):
        make_trainer(lr=0.3).restore(tmp_path / "checkpoint.pt")


def test_a_batch_that_cannot_be_made_is_refused(make_trainer):
    with pytest.raises(SystemExit, match="3 processes cannot share a batch of 16"):
        make_trainer(processes=3)
    with pytest.raises(SystemExit, match="a batch of 80 exceeds"):
        make_trainer(processes=5, per_gpu=True)
