import copy
import json
import re
import shutil

import mmcv
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

from tests.builders import ROOT, python, write
from widerperson import InputError, SetupError
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector, export, load_config
from widerperson.experiments.models import MmdetModel
from widerperson.experiments.models.whole_graph import WholeGraph
from widerperson.plugin.runner.checkpoints import describe, write_checkpoint
from widerperson.plugin.runner.resolving import resolve

FEW = {"model.test_cfg.rpn.max_per_img": 12}
NETWORKS = {
    "custom/crowd_small": {"model.backbone.depth": 18, "model.test_cfg.large_person_px": 40},
    "custom/crowd_dinov2": {"model.backbone.name": "swin_tiny_patch4_window7_224"},
    "widerperson/retinanet_r50": {
        "model.backbone.depth": 18,
        "model.neck.in_channels": [128, 256, 512],
    },
    "custom/frcnn_r18_small": FEW,
    "widerperson/frcnn_r50": FEW
    | {"model.roi_head.rois_at_once": 5, "model.roi_head.bbox_roi_extractor.size": 4},
}


def random_checkpoint(name, changes, file):
    """Its scores are high and far apart, so that there are boxes to compare."""
    init_default_scope("mmdet")
    config = load_config(name, changes | {"input_size": (160, 96)}, data_root="unused")
    config = resolve(config)
    torch.manual_seed(0)
    weights = MODELS.build(copy.deepcopy(config.model)).state_dict()
    for path, values in weights.items():
        if path.endswith(("_cls.weight", "_cls.bias")):
            torch.nn.init.normal_(values, std=0.1)
    write_checkpoint(dict(meta=describe(config), state_dict=weights), file)
    return file


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return export(
        trained.folder / "final.pth", tmp_path_factory.mktemp("onnx") / "people.onnx"
    ).file


@pytest.mark.parametrize("name", NETWORKS)
def test_each_family_exports_for_images_of_any_size(name, tmp_path):
    checkpoint = random_checkpoint(name, NETWORKS[name], tmp_path / "final.pth")
    done = export(checkpoint, tmp_path / "people.onnx")
    assert done.boxes_alike >= 0.95 * done.boxes_checked > 5
    detector, rng = Detector(done.file), np.random.default_rng(0)
    assert not len(detector(np.zeros((1, 3000, 3), np.uint8)))
    for shape in [(3, 600, 3), (2000, 1500, 3), (9, 9, 3)]:
        assert detector(rng.integers(256, size=shape, dtype=np.uint8)).shape[1] == 5


def test_a_layer_that_torch_cannot_export_is_named_and_nothing_else_is_printed(tmp_path, capfd):
    vit = {"model.backbone.name": "test_vit"}
    checkpoint = random_checkpoint("custom/crowd_dinov2", vit, tmp_path / "final.pth")
    with pytest.raises(InputError, match=r"cannot export.*bicubic"):
        export(checkpoint, tmp_path / "people.onnx")
    assert capfd.readouterr().out == ""
    assert not (tmp_path / "people.onnx").exists()


@pytest.mark.parametrize("size_hw", [(384, 512), (333, 77), (100, 131)])
def test_the_graph_resizes_as_the_pipeline_does(trained, scenes, size_hw):
    graph = WholeGraph(MmdetModel(trained.folder / "final.pth"), "")
    rgb = read_rgb(scenes / "Images" / "val_0000.jpg")[: size_hw[0], : size_hw[1]].copy()
    ours = graph.resized(torch.from_numpy(rgb))[0].permute(1, 2, 0).numpy()
    assert np.abs(ours - mmcv.imrescale(rgb, graph.input_size)).max() <= 1


def test_sizes_are_worked_out_in_whole_numbers_as_openvino_needs(exported):
    graph = onnx.load(exported).graph
    makers = {name: node for node in graph.node for name in node.output}
    resize, pad = (next(n for n in graph.node if n.op_type == kind) for kind in ("Resize", "Pad"))
    wanted, nodes = [resize.input[3], pad.input[1]], {}
    while wanted:
        if (
            (node := makers.get(wanted.pop()))
            and node.op_type != "Shape"
            and node.name not in nodes
        ):
            nodes[node.name] = node
            wanted += node.input
    casts = {node.attribute[0].i for node in nodes.values() if node.op_type == "Cast"}
    assert "Div" in {node.op_type for node in nodes.values()}
    assert casts <= {onnx.TensorProto.INT64}


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("claimed", [[], ["CUDAExecutionProvider"]])
def test_a_gpu_that_onnxruntime_does_not_use_is_an_error(exported, monkeypatch, claimed):
    if "CUDAExecutionProvider" in (own := onnxruntime.get_available_providers()):
        pytest.skip("This onnxruntime has a GPU.")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: claimed + own)
    for device in ("cuda", 0, "mps"):
        with pytest.raises(InputError, match=f"cannot run on {device}"):
            Detector(exported, device=device)
    for device in (None, "cpu"):
        assert Detector(exported, device=device).device.type == "cpu"


def test_the_docs_lines_run_it_without_this_package_or_torch(exported, scenes, tmp_path):
    page = (ROOT / "docs" / "detecting.md").read_text()
    [lines] = re.findall(r"```python\n(import numpy as np\nimport onnxruntime.*?)```", page, re.S)
    (tmp_path / "people.onnx").symlink_to(exported)
    (tmp_path / "street.jpg").symlink_to(photo := scenes / "Images" / "val_0000.jpg")
    barred = "import sys; sys.modules.update(torch=None, widerperson=None, cv2=None)\n"
    done = python("-c", f"{barred}{lines}print(scores.tolist())", cwd=tmp_path)
    assert json.loads(done.stdout.splitlines()[-1]) == pytest.approx(
        Detector(exported)(photo)[:, 4]
    )


def test_it_is_tested_with_no_config(cli, exported, scenes, trained, tmp_path):
    done = cli("test", exported, "--data-root", scenes, "--work-dir", tmp_path, "--json")
    assert json.loads(done.out)["detections"] == pytest.approx(trained.result.detections, rel=0.1)


def test_it_remembers_the_training_images_and_the_levels(cli, trained, scenes, tmp_path):
    saved = torch.load(trained.folder / "final.pth")
    saved["meta"]["test_pipeline"][0]["levels"] = (0, 4095)
    torch.save(saved, tmp_path / "final.pth")
    file = export(tmp_path / "final.pth", tmp_path / "people.onnx").file
    assert Detector(file).levels == (0, 4095)
    assert (Detector(file).threshold, Detector(file).parameters) == (
        trained.result.best_f1.score,
        2_513_157,
    )
    moved = shutil.copytree(scenes, tmp_path / "moved")
    shutil.copy(moved / "train.txt", moved / "val.txt")
    done = cli("test", file, "--data-root", moved, "--work-dir", tmp_path / "out")
    assert "the model was trained on" in done.err


def test_an_export_that_differs_from_torch_is_not_kept(trained, tmp_path, monkeypatch):
    forward = WholeGraph.forward
    monkeypatch.setattr(WholeGraph, "forward", lambda *a: (forward(*a)[0] + 3, forward(*a)[1]))
    with pytest.raises(SetupError, match="not kept"):
        export(trained.folder / "final.pth", tmp_path / "people.onnx")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_done_is_refused(cli, exported, trained, tmp_path):
    final, mine = trained.folder / "final.pth", write(tmp_path / "mine.onnx", "mine")
    assert "--overwrite" in cli("export", final, exported).err
    assert "never replaced" in cli("export", final, mine, "--overwrite").err
    soft = "model.test_cfg.rcnn.nms.type=soft_nms"
    assert "plain NMS" in cli("export", final, tmp_path / "a.onnx", "--cfg-options", soft).err
    with pytest.raises(InputError, match="export it again"):
        Detector(exported, input_size=640)
    foreign = onnx.load(exported)
    del foreign.metadata_props[:]
    onnx.save(foreign, mine)
    with pytest.raises(InputError, match="not written by `widerperson export`"):
        Detector(mine)
