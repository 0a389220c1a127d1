import pytest

from tests.builders import QUICK, TINY, as_options


@pytest.fixture
def train(cli, scenes, tmp_path):
    """The command, for a few steps in `tmp_path / "run"`."""

    def run(*arguments, config=TINY, data_root=scenes, options=()):
        places = ("--data-root", data_root, "--work-dir", tmp_path / "run")
        return cli("train", config, *places, *as_options(QUICK | dict(options)), *arguments)

    return run
