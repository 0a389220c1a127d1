import atexit
import gc
import os
import sys
import warnings
import zipfile

import pytest

from tests.builders import ROOT, python, write
from widerperson.shipped import config_names


def test_doctor_runs_every_op(cli):
    done = cli("doctor")
    assert done.code == 0
    assert done.out.count("right on") == 5


def test_doctor_names_the_fix_for_a_wrong_op(cli, monkeypatch):
    import torchvision

    monkeypatch.setattr("torchvision.ops.roi_pool", torchvision.ops.roi_align)
    done = cli("doctor")
    assert done.code == 1
    assert "To mend RoIPool" in done.out


def test_a_missing_libgl_names_the_package(tmp_path):
    write(tmp_path / "cv2.py", "raise ImportError('libGL.so.1: cannot open shared object file')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for command in (["doctor"], ["train", "any"]):
        done = python("-m", "widerperson", *command, env=environment)
        assert done.returncode == 1
        assert "apt-get install libgl1" in done.stdout + done.stderr
        assert "Traceback" not in done.stderr


def test_doctor_names_the_clash_of_mmpretrain_and_transformers(tmp_path):
    write(tmp_path / "mmpretrain" / "models.py", "class Output(None): ...")
    done = python("-m", "widerperson", "doctor", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, "`pip uninstall mmpretrain`" in done.stdout) == (1, True)


def test_the_wheel_carries_the_configs_and_the_template(tmp_path):
    built = python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    assert (tmp_path / "widerperson" / "report" / "page.html").is_file()
    assert {"generic.yaml", "__init__.pyi"} <= {file.name for file in tmp_path.glob("rawlight/*")}
    listing = (
        "from widerperson import shipped as s; print(s.CONFIG_DIR, *s.config_names(), sep=';')"
    )
    folder, *names = python("-c", listing, cwd=tmp_path).stdout.strip().split(";")
    assert (folder, names) == (str(tmp_path / "widerperson" / "configs"), config_names())


@pytest.mark.parametrize(
    ("card", "advice"),
    [((7, 0), "an older CUDA"), ((6, 1), "an older CUDA"), ((13, 0), "a newer CUDA")],
)
def test_doctor_finds_a_card_that_torch_has_no_kernels_for(cli, monkeypatch, card, advice):
    import torch

    from widerperson.plugin.runner.precision import require_kernels

    monkeypatch.setattr("mmengine.device.get_device", lambda: "cuda")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "sm_120"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 9))
    require_kernels(torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    done = cli("doctor")
    assert (done.code, advice in done.out, "force-reinstall" in done.out) == (1, True, False)


def test_a_model_command_freezes_no_garbage_and_hides_mmdets_syntax_warnings(cli, monkeypatch):
    """On Python 3.13, torch reports frozen objects as leaks, and mmdet's source gives warnings."""
    at_exit, file = [], "site-packages/mmdet/models/losses/ae_loss.py"
    monkeypatch.setattr(atexit, "register", at_exit.append)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert cli("detect", "--help").code == 0
        for source in (file, "mine.py"):
            warnings.warn_explicit("invalid escape sequence", SyntaxWarning, source, 1)
    assert [each.filename for each in shown if each.category is SyntaxWarning] == ["mine.py"]
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch"))
    monkeypatch.setattr(gc, "freeze", pytest.fail)
    at_exit[0]()
