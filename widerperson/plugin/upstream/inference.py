"""mmdet's `init_detector` and `DetInferencer` take a config as it is written.

They would run one of ours at another size than its `input_size`, and the second knows its image
loader only by the name `LoadImageFromFile`. Both set `model.cfg` before they read the pipeline.
"""

from typing import Any

from widerperson.plugin.upstream.registries import nested_dicts


def install() -> None:
    from mmdet.models import BaseDetector

    BaseDetector.cfg = property(_config, _take_config)


def _config(model: Any) -> Any:
    if "cfg" not in vars(model):
        raise AttributeError("cfg")
    return vars(model)["cfg"]


def _take_config(model: Any, config: Any) -> None:
    """A config that does not name our runner is left as it is."""
    from widerperson.plugin.runner.config import fit_pipelines

    vars(model)["cfg"] = config
    if getattr(config, "runner_type", None) == "PedestrianRunner":
        fit_pipelines(config)
        for step in nested_dicts(config.get("test_dataloader")):
            if step == dict(type="LoadUprightImage"):  # with `levels`, no other loader will do
                step["type"] = "LoadImageFromFile"
