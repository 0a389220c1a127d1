"""Many shipped configs differ only in their data or schedule. Their network is tested once."""

from widerperson.experiments import load_config
from widerperson.shipped import config_names

# The paper's network, without the half gigabyte of fc6.
THIN_HEAD = {
    "model.roi_head.shared_head.type": "FullyConnectedRoILayers",
    "model.roi_head.shared_head.in_features": 512 * 7 * 7,
    "model.roi_head.shared_head.width": 8,
    "model.roi_head.bbox_head.in_channels": 8,
}
_NAME_BY_NETWORK = {
    repr(dict(load_config(name).model, init_cfg=None)): name for name in config_names()
}
NETWORKS = sorted(_NAME_BY_NETWORK.values())
VARIANTS = sorted(set(config_names()) - set(NETWORKS))


def thinned(name):
    """The ablations switch off parts that do not depend on the size of the head."""
    return THIN_HEAD if name.startswith("ablation/") else {}
