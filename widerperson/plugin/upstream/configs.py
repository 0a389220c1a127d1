"""`_base_ = "package::path"`, for mmdet's configs and for ours.

mmengine finds the package with `pkg_resources`, which setuptools no longer has, and knows only
OpenMMLab's own packages.
"""

import importlib.util
from pathlib import Path

from mmengine.config import config as mmengine_config

from widerperson.shipped import config_path

PREFIX = "widerperson::"
_stock_base_path = mmengine_config.Config._get_cfg_path


def install() -> None:
    mmengine_config.is_installed = _package_folder
    mmengine_config.get_installed_path = _package_folder
    mmengine_config.Config._get_cfg_path = staticmethod(_base_path)


def _package_folder(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def _base_path(base: str, child: str) -> tuple[str, str | None]:
    """The file of a base config, and the registry scope that it brings."""
    if base.startswith(PREFIX):
        return config_path(base.removeprefix(PREFIX)), None
    return _stock_base_path(base, child)
