"""The parts of the detectors."""

from widerperson.plugin.models import (
    assigner,
    backbones,
    convnext,
    crowd_detector,
    crowd_head,
    crowddet,
    detector,
    float32,
    imagenet,
    roi,
    sampler,
    timm_backbones,
)
