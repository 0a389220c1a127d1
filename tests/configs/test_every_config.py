"""Every shipped config, through the runner, on data in its own dataset's layout."""

import re

import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.registry import init_default_scope

from tests.configs.distinct import NETWORKS, VARIANTS, thinned
from widerperson.experiments import load_config
from widerperson.plugin.runner.resolving import resolve
from widerperson.plugin.runner.runner import PedestrianRunner


@pytest.mark.parametrize("name", NETWORKS)
def test_a_training_step_reaches_every_weight(
    name, benchmarks, aodraw, crowdhuman, tmp_path, monkeypatch
):
    """Small, from random weights, and with no checkpoint, so that it takes seconds."""
    monkeypatch.setattr(PedestrianRunner, "save_checkpoint", lambda *_, **__: None)
    cfg = load_config(name)
    options = dict.fromkeys(
        ("load_from", "model.init_cfg", "val_dataloader", "val_cfg", "val_evaluator")
    )
    options |= thinned(name) | {"input_size": (160, 128), "train_cfg.max_iters": 1}
    options |= {"train_dataloader.batch_size": 1, "train_dataloader.num_workers": 0}
    if "roi_head" in cfg.model:
        options["model.train_cfg.rpn_proposal.max_per_img"] = 4
    if "num_queries" in cfg.model:
        options["model.num_queries"] = 30
    for step in cfg.train_dataloader.dataset.pipeline:
        step.update(dict(size=(160, 128)) if step.type == "RandomCollage" else {})
    root = (benchmarks | dict(aodraw=aodraw, crowdhuman=crowdhuman))[cfg.benchmark]
    runner = PedestrianRunner.from_cfg(load_config(cfg, options, data_root=root, work_dir=tmp_path))
    learnt = {name: w for name, w in runner.model.named_parameters() if w.requires_grad}
    before, reached = {}, set()
    for path, weight in learnt.items():
        weight.register_hook(lambda _, path=path: reached.add(path))
    runner.model.register_forward_pre_hook(
        lambda *_: before.update({path: w.flatten()[:999].clone() for path, w in learnt.items()})
    )
    runner.train()
    assert reached == set(learnt)  # or DDP would wait for the others for ever
    # YOLOX's score is its objectness: its classes learn only in the maps that have a positive.
    scoring = [path for path in learnt if re.search(r"(?<!level_conv)_cls\.|_obj\.|cls_bra", path)]
    assert scoring
    assert not any(torch.equal(learnt[path].flatten()[:999], before[path]) for path in scoring)
    assert all(weight.isfinite().all() for weight in learnt.values())


@pytest.mark.parametrize("name", VARIANTS)
def test_a_config_of_the_same_network_loads_its_own_data(name, benchmarks, crowdhuman):
    init_default_scope("mmdet")
    root = (benchmarks | dict(crowdhuman=crowdhuman))[load_config(name).benchmark]
    cfg = resolve(load_config(name, data_root=root))
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    assert len(dataset[0]["data_samples"].gt_instances) > 0
