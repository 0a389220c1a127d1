"""The parts of the paper's detectors."""

from widerperson.plugin.models import assigner, backbones, detector, float32, imagenet, roi, sampler

__all__ = ["assigner", "backbones", "detector", "float32", "imagenet", "roi", "sampler"]
