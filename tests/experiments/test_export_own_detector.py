import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModel

from tests.builders import write
from tests.experiments.test_export import random_checkpoint
from widerperson import InputError
from widerperson.experiments import Detector, export
from widerperson.plugin.models.selection import as_instances


@MODELS.register_module()
class BrightestPixel(BaseModel):
    """None of ours, with no head and no `test_cfg`."""

    def __init__(self, data_preprocessor):
        super().__init__(data_preprocessor)
        self.gain = torch.nn.Parameter(torch.ones(()))

    def find(self, image, size_wh):
        return torch.cat([size_wh / 4, size_wh / 2])[None], (self.gain * image.max()).sigmoid()[
            None
        ]

    def forward(self, inputs, data_samples, mode):
        found = self.find(inputs, torch.tensor(data_samples[0].img_shape[::-1]))
        data_samples[0].pred_instances = as_instances(*found, {}, rescale=False)
        return data_samples


def test_any_detector_that_has_the_method_exports(tmp_path, monkeypatch):
    preprocessor = dict(type="DetDataPreprocessor", mean=[0] * 3, std=[255] * 3)
    model = dict(_delete_=True, type="BrightestPixel", data_preprocessor=preprocessor)
    lines = f"_base_ = 'widerperson::custom/crowd_small'\nperson_label = 0\nmodel = {model}"
    checkpoint = random_checkpoint(write(tmp_path / "own.py", lines), {}, tmp_path / "final.pth")
    [found] = Detector(export(checkpoint, tmp_path / "own.onnx").file)(np.zeros((96, 160, 3), "u1"))
    assert found.tolist() == [40, 24, 80, 48, 0.5]
    monkeypatch.delattr(BrightestPixel, "find")
    with pytest.raises(InputError, match="BrightestPixel has no method `find`"):
        export(checkpoint, tmp_path / "other.onnx")
