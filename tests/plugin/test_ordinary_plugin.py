"""mmdet's and mmengine's own entry points, on our configs."""

import json
import pickle
from pathlib import Path

import mmdet
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

from tests.builders import QUICK, TINY, as_options, figures, python, write
from widerperson import InputError, TrainingError, config_path
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector, load_config, resolve_config
from widerperson.plugin.runner.config import require_fitted
from widerperson.shipped import config_names

TOOLS = Path(mmdet.__file__).parent / ".mim" / "tools"
THROUGH_PLUGIN = ("-m", "widerperson.plugin")


@pytest.fixture
def file(scenes):
    return scenes / "Images" / "val_0000.jpg"


@pytest.fixture
def final(trained):
    return str(trained.folder / "final.pth")


@pytest.fixture
def resolved(scenes, tmp_path):
    return resolve_config(TINY, QUICK, data_root=scenes, work_dir=tmp_path / "run")


def assert_same_boxes(predicted, wanted):
    assert len(wanted)
    found = np.column_stack([predicted["bboxes"], predicted["scores"]])
    np.testing.assert_allclose(found, wanted, atol=0.006)


@pytest.mark.filterwarnings("ignore:Failed to add")
@pytest.mark.parametrize("own", ["", "input_size = 160"], ids=["shipped", "another size"])
def test_mmdets_inference_gives_the_detectors_boxes(own, final, file, tmp_path):
    from mmdet.apis import DetInferencer, inference_detector, init_detector

    mine = write(tmp_path / "mine.py", f'_base_ = "widerperson::{TINY}"\n{own}')
    config = str(mine) if own else config_path(TINY)
    wanted = Detector(final, input_size=160 if own else None)(file)
    model = init_detector(config, final, device="cpu")
    for image in (str(file), read_rgb(file)[..., ::-1].copy()):
        assert_same_boxes(inference_detector(model, image).pred_instances, wanted)
    inferencer = DetInferencer(config, final, "cpu", show_progress=False)
    assert_same_boxes(inferencer(str(file), out_dir=str(tmp_path))["predictions"][0], wanted)
    assert (tmp_path / "vis" / file.name).is_file()


@pytest.mark.parametrize("name", config_names())
def test_a_shipped_config_has_its_input_size_as_it_is_written(name):
    require_fitted(config := Config.fromfile(config_path(name)))
    assert config.test_dataloader.get("batch_size", 1) == 1


def test_mmengines_runner_trains_the_model_that_train_does(resolved, trained, final, file):
    resolved.default_hooks.visualization.update(draw=True, interval=1)
    resolved.visualizer.name = "with mmengine's runner"
    runner = Runner.from_cfg(resolved)
    runner.train()
    saved = Path(resolved.work_dir, "iter_4.pth")
    weights = [torch.load(each, weights_only=True)["state_dict"] for each in (saved, final)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    np.testing.assert_array_equal(Detector(saved)(file), Detector(final)(file))
    assert runner.test()["hard/mr_percent"] == trained.result.subsets["hard"].mr_percent
    assert list(saved.parent.glob("*/vis_data/vis_image/*.png"))

    resolved.merge_from_dict({"resume": True, "train_cfg.max_iters": 5})
    Runner.from_cfg(resolved).train()
    assert torch.load(saved.with_stem("iter_5"))["meta"]["training_images"]


def test_resolving_again_changes_nothing(resolved, tmp_path):
    resolved.dump(tmp_path / "plain.py")
    assert resolve_config(tmp_path / "plain.py").to_dict() == resolved.to_dict()


@pytest.mark.parametrize("alone", [False, True])
def test_mmengines_runner_stops_at_a_loss_that_is_not_finite(resolved, alone):
    resolved.optim_wrapper.optimizer.lr = 1e30
    if alone:
        resolved.default_hooks = dict(finite_loss=dict(type="FiniteLossHook"), checkpoint=None)
    with pytest.raises(TrainingError, match="diverged at iteration 2"):
        Runner.from_cfg(resolved).train()


def test_mmengines_runner_never_passes_over_a_setting_in_silence(resolved, scenes, tmp_path):
    resolved.input_size = 96
    with pytest.raises(InputError, match=r"do not have its input_size.*resolve_config"):
        Runner.from_cfg(resolved).train()
    with pytest.raises(InputError, match="resolve_config"):
        Runner.from_cfg(load_config(TINY, data_root=scenes, work_dir=tmp_path)).train()


def test_mmdets_train_script_takes_a_shipped_config(scenes, trained, tmp_path):
    options = as_options(QUICK | {"data_root": scenes})
    done = python(TOOLS / "train.py", config_path(TINY), "--work-dir", tmp_path, "--amp", *options)
    assert done.returncode == 0, done.stderr
    assert figures(json.loads((tmp_path / "result.json").read_text())) == figures(trained.result)


def test_mmdets_test_script_gives_the_detectors_boxes(trained, final, file, tmp_path):
    outputs = ("--work-dir", tmp_path, "--out", tmp_path / "out.pkl", "--show-dir", "shown")
    done = python(
        *THROUGH_PLUGIN, TOOLS / "test.py", trained.folder / "resolved_config.py", final, *outputs
    )
    assert done.returncode == 0, done.stderr
    assert f"hard/mr_percent: {trained.result.subsets['hard'].mr_percent:.4f}" in done.stdout
    first, *_ = pickle.loads((tmp_path / "out.pkl").read_bytes())
    assert_same_boxes(first["pred_instances"], Detector(final)(file))
    assert len(list(tmp_path.glob("*/shown/*.jpg"))) == 3


def test_mmdets_browse_dataset_script_draws_the_training_images(resolved, tmp_path):
    resolved.dump(tmp_path / "plain.py")
    script = TOOLS / "analysis_tools" / "browse_dataset.py"
    done = python(
        *THROUGH_PLUGIN,
        script,
        tmp_path / "plain.py",
        "--not-show",
        "--output-dir",
        tmp_path / "shown",
    )
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("shown/*.jpg"))) == 6


STOCK_LOSSES = """
import json, sys, types
import torch

if sys.argv[1] == "with":
    import widerperson.plugin
else:  # mmdet cannot be imported at all without a stand-in for the compiled ops
    class NoOps(types.ModuleType):
        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
    sys.modules["mmcv._ext"] = NoOps("mmcv._ext")
sys.modules.setdefault("transformers", None)

import mmdet
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

init_default_scope("mmdet")
losses = {}
for name in sys.argv[2:]:
    settings = Config.fromfile(f"{mmdet.__path__[0]}/.mim/configs/{name}").model
    settings.backbone.init_cfg = settings.data_preprocessor.batch_augments = None
    torch.manual_seed(0)
    model, sample = MODELS.build(settings), DetDataSample(metainfo=dict(img_shape=(96, 96)))
    label = torch.zeros(1, dtype=torch.long)
    sample.gt_instances = InstanceData(bboxes=torch.tensor([[9.0, 9, 40, 80]]), labels=label)
    sample.ignored_instances = InstanceData(bboxes=torch.tensor([[0.0, 0, 96, 96]]), labels=label)
    data = dict(inputs=[torch.rand(3, 96, 96)] * 2, data_samples=[sample, sample.clone()])
    terms = model.parse_losses(model(**model.data_preprocessor(data), mode="loss"))[1]
    losses[name] = {key: value.item() for key, value in terms.items()}
print(json.dumps(losses))
"""


@pytest.mark.slow
def test_a_stock_models_losses_are_the_same_with_and_without_the_plugin():
    names = [
        "retinanet/retinanet_r18_fpn_1x_coco.py",
        "atss/atss_r18_fpn_8xb8-amp-lsj-200e_coco.py",
        "detr/detr_r18_8xb2-500e_coco.py",
    ]
    runs = [python("-c", STOCK_LOSSES, which, *names) for which in ("with", "without")]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr + runs[1].stderr
    ours, stock = (json.loads(run.stdout.splitlines()[-1]) for run in runs)
    assert (list(stock), ours) == (names, stock)
