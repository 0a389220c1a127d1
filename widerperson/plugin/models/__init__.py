"""The parts of the detectors."""

from widerperson.plugin.models import (
    anchor_heads,
    assigner,
    backbones,
    convnext,
    crowd_detector,
    crowd_head,
    crowddet,
    detector,
    float32,
    hugging_face,
    imagenet,
    roi,
    roi_heads,
    sampler,
    timm_backbones,
)
