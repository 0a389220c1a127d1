import errno
import shutil

import pytest

from tests.builders import write
from widerperson import InputError
from widerperson.outputs import Outputs


@pytest.fixture
def out(tmp_path):
    folder = tmp_path / "out"
    for name in ("a.txt", "deep/b.txt"):
        Outputs(folder, "job").write_text(folder / name, "ours")
    return folder


def visible(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*"))


def test_its_own_file_is_replaced_only_when_asked(out):
    Outputs(out, "job").check([out / "a.txt", out / "new.txt"], overwrite=True)
    with pytest.raises(InputError, match=r"already has a\.txt.*--overwrite"):
        Outputs(out, "job").check([out / "a.txt"], overwrite=False)


@pytest.mark.parametrize("name", ["a.txt", "other.txt"])
def test_a_file_that_the_user_wrote_or_changed_is_never_replaced(out, name):
    path = write(out / name, "mine")
    with pytest.raises(InputError, match=f"{name}: `job` did not write this"):
        Outputs(out, "job").write_text(path, "new")
    Outputs(out, "job").clear()
    assert (visible(out), path.read_text()) == ([name], "mine")


def test_another_commands_file_is_not_its_own(out):
    assert Outputs(out, "other").own() == []


def test_a_copied_folder_is_still_its_own(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copy)
    assert Outputs(copy, "job").own() == [copy / "a.txt", copy / "deep/b.txt"]


def test_a_file_that_is_adopted_is_its_own_until_it_changes(tmp_path):
    first, second = write(tmp_path / "a.txt", "ours"), write(tmp_path / "b.txt", "ours")
    assert not Outputs(tmp_path, "job").has_record
    Outputs(tmp_path, "job").adopt([first, second, tmp_path / "absent.txt"])
    write(second, "mine")
    assert Outputs(tmp_path, "job").own() == [first]


def test_commands_that_write_different_files_at_once_lose_none_from_the_record(out):
    first, second = Outputs(out, "job"), Outputs(out, "job")
    assert first.own() == second.own()
    first.write_text(out / "c.txt", "ours")
    second.write_text(out / "d.txt", "ours")
    assert len(Outputs(out, "job").own()) == 4


def test_a_record_that_a_kill_cut_short_still_serves(out):
    [record] = out.glob(".*.jsonl")
    write(record, record.read_text() + '\n{"file": "c.t')
    Outputs(out, "job").write_text(out / "c.txt", "ours")
    assert len(Outputs(out, "job").own()) == 3


def test_one_command_at_a_time_works_in_a_folder(out):
    second = Outputs(out, "job").locked
    with Outputs(out, "job").locked(), pytest.raises(InputError, match="another `job`"), second():
        pass
    with second():
        pass


def test_a_full_disk_names_the_file_and_keeps_the_old_one(out):
    with pytest.raises(OSError, match=r"out/a\.txt"), Outputs(out, "job").writing(out / "a.txt"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert Outputs(out, "job").is_own(out / "a.txt")
