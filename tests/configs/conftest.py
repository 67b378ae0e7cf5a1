import textwrap

import pytest

from sweeps.configs import load_variants


@pytest.fixture
def write(tmp_path):
    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path

    return write_files


@pytest.fixture
def load(write):
    """Writes the files and loads the given paths, or else the first file."""
    return lambda files, *paths: load_variants(paths or [next(iter(files))], write(files))


@pytest.fixture
def trial(tmp_path):
    """Writes a trial's files in a folder of their own, and returns its config's path."""

    def write_trial(variants, values, base=None):
        rendered = variants.render(base or variants.names[0], values, "t")
        for name, text in rendered.files.items():
            (tmp_path / "results/1" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "results/1" / name).write_text(text, encoding="utf-8")
        return str(tmp_path / "results/1" / rendered.main)

    return write_trial
