import json
import shutil

import pytest

from tests.builders import QUICK, TINY, as_options, write
from widerperson import InputError, evaluate
from widerperson.experiments import Detector, resolve_config
from widerperson.plugin.datasets.dataset import datasets_in


def built(config, loader):
    from mmdet.registry import DATASETS
    from mmengine.registry import DefaultScope

    with DefaultScope.overwrite_default_scope("mmdet"):
        return datasets_in(DATASETS.build(config[loader].dataset))


def test_each_dataset_is_validated_by_its_own_protocol(train, cli, scenes, other_scenes, tmp_path):
    done, run = train("--data-root", other_scenes), tmp_path / "run"
    assert (done.code, done.out.count("protocol")) == (0, 2)
    for root, protocol in ((scenes, "widerperson"), (other_scenes, "citypersons")):
        saved = json.loads((run / f"val_{root.name}" / "result.json").read_text())
        places = ("--data-root", root, "--work-dir", tmp_path)
        assert saved == json.loads(cli("test", run / "final.pth", *places, "--json").out)
        assert (saved["protocol"], saved["dataset"], saved["model"]) == (protocol, root.name, "run")
    first = evaluate(scenes, run / f"val_{scenes.name}" / "submission.zip")
    assert Detector(run / "final.pth").threshold == first.best_f1.score
    seen = cli("test", run / "final.pth", "--data-root", other_scenes / "train.json", *places[2:])
    assert "the model was trained on 4 of these 4" in seen.err

    roots = ("--data-root", scenes, "--data-root", other_scenes, "--work-dir", run)
    longer = as_options(QUICK | {"train_cfg.max_iters": 5})
    resumed = cli("train", run / "resolved_config.py", *roots, "--resume", *longer)
    assert (resumed.code, "Resuming at 4 of 5" in resumed.err) == (0, True)


def test_a_weight_says_how_often_a_datasets_images_are_drawn(scenes, other_scenes):
    roots = [dict(data_root=scenes, weight=0.4), dict(data_root=other_scenes, weight=1)]
    config = resolve_config(TINY, data_root=roots)
    assert list(map(len, built(config, "train_dataloader"))) == [6, 10]
    assert list(map(len, built(config, "val_dataloader"))) == [3, 2]
    assert resolve_config(config).to_dict() == config.to_dict()


def test_a_dataset_with_no_val_split_is_only_trained_on_or_held_out_from(
    scenes, other_scenes, tmp_path, caplog
):
    undivided = shutil.copytree(other_scenes, tmp_path / "export")
    (undivided / "val.json").unlink()
    config = resolve_config(TINY, data_root=[undivided, scenes])
    assert config.val_dataloader.dataset.data_root == str(scenes)
    assert "export: has no val split, so it is only trained on" in caplog.text
    config = resolve_config(TINY, data_root=[undivided, scenes], hold_out=0.25)
    sizes = [list(map(len, built(config, f"{name}_dataloader"))) for name in ("train", "val")]
    assert sizes == [[3, 6], [1, 3]]


def test_no_datasets_val_is_anothers_train(scenes, other_scenes, tmp_path):
    other = shutil.copytree(other_scenes, tmp_path / "other")
    shutil.copyfile(scenes / "Images" / "val_0001.jpg", other / "Images" / "train_0002.jpg")
    datasets = resolve_config(TINY, data_root=[scenes, other]).train_dataloader.dataset.datasets
    assert [len(each.get("copies", ())) for each in datasets] == [0, 1]

    content = json.loads((other / "train.json").read_text())
    content["images"][2]["file_name"] = str(scenes / "Images" / "val_0001.jpg")
    write(other / "train.json", content)
    with pytest.raises(InputError, match=r"val_0001\.jpg\) are also training images in .*other"):
        resolve_config(TINY, data_root=[scenes, other])


def test_options_that_fit_no_list_of_datasets_are_refused(train, scenes, other_scenes):
    assert "given twice. To draw it more often" in train("--data-root", scenes).err
    both = ("--data-root", other_scenes)
    assert "once for each of the 2" in train(*both, "--data-weight", 2).err
    assert "numbers above 0" in train(*both, "--data-weight", 0, "--data-weight", 1).err
    assert "--images is for one dataset" in train(*both, "--images", scenes).err
