import pytest

from tests.builders import write
from widerperson.experiments import load_config


@pytest.mark.parametrize(
    ("base", "detector"),
    [
        ('"mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"', "FasterRCNN"),
        ('"mmdet::_base_/models/retinanet_r50_fpn.py"', "RetinaNet"),
        ('"widerperson::widerperson/frcnn_r50"', "ImprovedFasterRCNN"),
        ('"widerperson::widerperson/retinanet_r50.py"', "RetinaNet"),
        ('__import__("widerperson").config_path("widerperson/retinanet_r50")', "RetinaNet"),
    ],
)
def test_a_config_anywhere_can_inherit_from_a_package(tmp_path, base, detector):
    assert load_config(write(tmp_path / "mine.py", f"_base_ = {base}")).model.type == detector
