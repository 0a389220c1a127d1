import pytest

from rawlight.cli import main
from tests.builders import runner


@pytest.fixture
def cli(capsys):
    return runner(main, capsys)


@pytest.fixture(scope="session")
def emva(reference):
    return reference / "raw" / "emva1288"
