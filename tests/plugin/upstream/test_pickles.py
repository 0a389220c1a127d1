import io
import tarfile
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from mmengine.runner import checkpoint as mmengine_checkpoint

from tests.builders import write
from widerperson import InputError
from widerperson.plugin.upstream import pickles
from widerperson.plugin.upstream.registries import require_registered


class Touches:
    """Makes a file if it is ever really unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.skipif(not pickles.CAN_SUBSTITUTE, reason="needs torch 2.6")
@pytest.mark.parametrize("load", [pickles.load, CheckpointLoader.load_checkpoint])
@pytest.mark.parametrize("as_zip", [True, False])
def test_an_mmdet_checkpoint_gives_its_tensors_and_runs_nothing(tmp_path, load, as_zip):
    content = dict(
        state_dict=dict(weight=torch.arange(3)),
        message_hub=dict(log_scalars=dict(loss=HistoryBuffer([1.0], [1]))),
        meta=dict(palette=np.ones(3), best=np.float64(1), config="print()"),
        extra=Touches(tmp_path / "ran"),
    )
    torch.save(content, tmp_path / "theirs.pth", _use_new_zipfile_serialization=as_zip)
    try:
        loaded = load(str(tmp_path / "theirs.pth"))
    except InputError as error:
        if as_zip or torch.__version__ < "2.16" or "old file format" not in str(error):
            raise
    else:
        assert loaded["state_dict"]["weight"].tolist() == [0, 1, 2]
        assert "config" not in loaded["meta"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept_bytes", [0, 10, 500])
def test_a_file_cut_short_is_explained(tmp_path, kept_bytes):
    torch.save(dict(weight=torch.ones(1000)), path := tmp_path / "cut.pth")
    write(path, path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="cut short"):
        pickles.load(path)


@pytest.mark.parametrize(
    "part",
    [
        dict(type="pathlib.Path"),
        dict(type="print"),
        dict(type="nms if 1 else 0"),
        dict(type=["FPN"]),
        dict(type="FPN", _scope_="json"),
    ],
)
def test_only_registered_names_are_built(part):
    sound = dict(type="RetinaNet", norm=dict(type="BN"), nms=dict(type="soft_nms"))
    require_registered(sound, "file.pth")
    with pytest.raises(InputError, match=r"file\.pth"):
        require_registered(sound | dict(neck=[part]), "file.pth")


@pytest.mark.parametrize("route", ["path", "other scheme"])
def test_an_older_torch_refuses_objects_in_mmengines_loaders_too(tmp_path, monkeypatch, route):
    monkeypatch.setattr(pickles, "CAN_SUBSTITUTE", False)
    monkeypatch.setattr(mmengine_checkpoint, "torch", torch)
    pickles.install()
    torch.save(dict(extra=Touches(tmp_path / "ran")), path := tmp_path / "theirs.pth")
    load = CheckpointLoader.load_checkpoint if route == "path" else mmengine_checkpoint.torch.load
    with pytest.raises(InputError, match="could run code"):
        load(str(path) if route == "path" else io.BytesIO(path.read_bytes()))
    assert not (tmp_path / "ran").exists()


def test_formats_that_an_older_torch_runs_regardless_never_reach_it(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "oldest.pth", "w") as tar:
        tar.add(write(tmp_path / "pickle", "content"), "pickle")
    with zipfile.ZipFile(tmp_path / "script.pth", "w") as archive:
        archive.writestr("script/constants.pkl", "content")
    monkeypatch.setattr(torch, "load", lambda *_, **__: {})
    for name in ("oldest.pth", "script.pth"):
        with pytest.raises(InputError, match="could run code"):
            pickles.load(tmp_path / name)


def test_mmengines_loaders_keep_their_map_location_and_hash_check(tmp_path):
    torch.save(dict(weight=torch.ones(2)), path := tmp_path / "model-00000000.pth")
    assert CheckpointLoader.load_checkpoint(str(path), map_location="meta")["weight"].is_meta
    load = partial(mmengine_checkpoint.load_url, path.as_uri(), progress=False)
    assert load(str(tmp_path / "cache"), "meta")["weight"].is_meta
    with pytest.raises(RuntimeError, match="invalid hash"):
        load(str(tmp_path / "other"), check_hash=True)
