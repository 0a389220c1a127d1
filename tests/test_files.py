import pytest

from rawlight.writing import atomic
from tests.builders import write
from widerperson.files import unused_name


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = write(tmp_path / "result.json", "old")

    def fail_midway():
        with atomic(path) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_taken_name_gets_the_next_number(tmp_path):
    for name in ("demo", "demo_2"):
        (tmp_path / name).mkdir()
    assert unused_name(tmp_path / "demo").name == "demo_3"
