"""A stand-in for mmcv's compiled extension, installed only where the real one is absent.

mmcv 2.1.0 no longer builds against current torch, and mmdet 3.3.0 refuses mmcv 2.2. mmcv-lite has
the Python half of every op, and imports the other half as `mmcv._ext`.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from torch import Tensor

from widerperson.errors import SetupError
from widerperson.plugin.upstream import kernels

EXTENSION = "mmcv._ext"
SUPPLIED = {name: getattr(kernels, name) for name in kernels.__all__}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        """mmcv looks up every op on import, so a missing one must fail only when called."""
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise kernels.needs_compiled_mmcv(name)

        return missing


class _PlainAttention:
    """On a GPU, mmcv's deformable attention calls its compiled op, although it has a plain one."""

    @staticmethod
    def apply(
        value: Tensor, shapes: Tensor, _: Tensor, places: Tensor, weights: Tensor, *unused: Any
    ) -> Tensor:
        from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

        return multi_scale_deformable_attn_pytorch(value, shapes, places, weights)


def install() -> None:
    if EXTENSION in sys.modules:
        return
    if importlib.util.find_spec(EXTENSION):
        try:
            importlib.import_module(EXTENSION)
        except ImportError as error:
            raise SetupError(
                f"Compiled mmcv is installed but does not load ({error}); it was probably built "
                "for another torch. Run `pip uninstall mmcv` and then "
                "`pip install --force-reinstall --no-deps mmcv-lite==2.1.0`."
            ) from None
        return
    stand_in = _StandIn(EXTENSION)
    stand_in.__spec__ = ModuleSpec(EXTENSION, loader=None)  # no loader: mmcv sees no compiled ops
    vars(stand_in).update(SUPPLIED)
    sys.modules[EXTENSION] = stand_in
    attention: Any = importlib.import_module("mmcv.ops.multi_scale_deform_attn")
    attention.MultiScaleDeformableAttnFunction = _PlainAttention


def is_compiled() -> bool:
    return not isinstance(sys.modules[EXTENSION], _StandIn)
