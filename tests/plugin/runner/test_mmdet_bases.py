"""mmdet's own configs on our data, from `train` to `detect`."""

import json

import pytest

from tests.builders import as_options, write
from widerperson.experiments import Detector, load_config

BASES = {
    "retinanet/retinanet_r18_fpn_1x_coco.py": {"model.backbone.init_cfg": None},
    # Mosaics, averaged weights, and hooks that switch the pipeline for the last epoch:
    "rtmdet/rtmdet_tiny_8xb32-300e_coco.py": {
        "model.backbone.init_cfg": None,
        "custom_hooks.1.switch_epoch": 1,
    },
    "yolox/yolox_nano_8xb8-300e_coco.py": {"custom_hooks.0.num_last_epochs": 1},
    "detr/detr_r18_8xb2-500e_coco.py": {"model.backbone.init_cfg": None},
}
QUICK = {"input_size": 128, "train_cfg.max_epochs": 2, "train_dataloader.batch_size": 3}
QUICK |= {f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")}


def config(folder, base, more=""):
    return write(folder / "mine.py", f'_base_ = "mmdet::{base}"\n{more}')


@pytest.mark.parametrize("base", BASES)
def test_it_trains_is_scored_and_detects(base, cli, scenes, tmp_path):
    file, run = config(tmp_path, base), tmp_path / "run"
    place = ["--data-root", scenes, "--work-dir", run]
    done = cli("train", file, *place, *as_options(QUICK | BASES[base]))
    assert done.code == 0, done.err
    trained = json.loads((run / "result.json").read_text())
    assert (trained["protocol"], trained["images"]) == ("widerperson", 3)

    done = cli("test", run / "resolved_config.py", run / "final.pth", "--json")
    assert done.code == 0, done.err
    assert json.loads(done.out)["detections"] == trained["detections"]
    assert Detector(run / "final.pth")(next((scenes / "Images").iterdir())).shape[1] == 5


def test_a_data_root_in_the_config_does_as_well_and_crowds_fit(tmp_path):
    base = "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
    cfg = load_config(config(tmp_path, base, 'data_root = "mine"'))
    assert cfg.train_dataloader.dataset.type == "PedestrianDataset"
    assert cfg.model.roi_head.bbox_head.num_classes == 1
    assert cfg.model.test_cfg.rcnn.max_per_img == 1000


def test_a_model_for_masks_is_refused_with_the_cause(cli, scenes, tmp_path):
    file = config(tmp_path, "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py")
    done = cli("train", file, "--data-root", scenes, "--work-dir", tmp_path / "run")
    assert done.code == 1
    assert "learns masks" in done.err


def test_one_of_ours_beside_it_is_explained(cli, tmp_path):
    bases = ["mmdet::retinanet/retinanet_r18_fpn_1x_coco.py", "widerperson::custom/crowd_small"]
    done = cli("train", write(tmp_path / "mine.py", f"_base_ = {bases}"))
    assert done.code == 1
    assert "--data-root gives it our data" in done.err


def test_a_bare_assertion_of_mmdets_is_quoted(cli, scenes, tmp_path):
    crop = dict(type="RandomCrop", crop_size=(9, 1), crop_type="absolute_range")
    more = f"train_dataloader = dict(dataset=dict(pipeline=[{crop}]))"
    file = config(tmp_path, "retinanet/retinanet_r18_fpn_1x_coco.py", more)
    done = cli("train", file, "--data-root", scenes, "--work-dir", tmp_path / "run")
    assert "`assert crop_size[0] <= crop_size[1]` in transforms.py" in done.err
