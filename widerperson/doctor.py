"""Checking the installation. It imports everything late, as anything may be broken."""

import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from widerperson.errors import SetupError
from widerperson.shipped import config_names
from widerperson.version import __version__

_REINSTALL_TORCH = "Install a matching pair: `pip install --force-reinstall torch torchvision`."
_MATCH_DRIVER = (
    "Check CUDA_VISIBLE_DEVICES, and install the torch that pytorch.org gives for your driver."
)
_MM_PACKAGES = (
    ("mmengine", "mmengine", "0.10.7"),
    ("mmcv", "mmcv-lite", "2.1.0"),
    ("mmdet", "mmdet", "3.3.0"),
)


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str | None = None  # None if all is well


def diagnose() -> list[Finding]:
    """Versions, the device, and a run of each op. What rests on a broken part is left out."""
    findings = [Finding("widerperson", __version__), Finding("Python", platform.python_version())]
    for stage in (_foundations, _mm_packages, _plugin, _device_and_ops):
        findings += stage()
        if any(finding.fix for finding in findings):
            break
    return findings


def _check(subject: str, check: Callable[[], str], fix: str) -> Finding:
    try:
        return Finding(subject, check())
    except SetupError as error:
        return Finding(subject, "broken", str(error))
    except Exception as error:  # a broken library can raise anything
        return Finding(subject, f"{type(error).__name__}: {error}".splitlines()[0], fix)


def _version(module: str) -> str:
    return str(import_module(module).__version__)


def _foundations() -> Iterator[Finding]:
    for module in ("numpy", "h5py"):
        yield _check(module, partial(_version, module), f"`pip install --force-reinstall {module}`")
    for module in ("torch", "torchvision"):
        yield _check(module, partial(_version, module), _REINSTALL_TORCH)
    opencv = _check("OpenCV", partial(_version, "cv2"), "`pip install opencv-python`")
    # The plugin's import knows the fix for each way in which OpenCV fails.
    yield _check("OpenCV", _import_plugin, opencv.fix) if opencv.fix else opencv


def _mm_packages() -> Iterator[Finding]:
    for module, distribution, wanted in _MM_PACKAGES:
        fix = f"`pip install {distribution}=={wanted}`"
        finding = _check(module, partial(_version, module), fix)
        yield finding if finding.found == wanted else Finding(module, finding.found, fix)


def _import_plugin() -> str:
    import_module("widerperson.plugin")
    return f"loads, with {len(config_names())} configs"


def _plugin() -> Iterator[Finding]:
    yield _check("plugin", _import_plugin, "Reinstall widerperson in a new virtual environment.")


def _describe(name: str) -> str:
    import torch

    from widerperson.plugin.runner.precision import autocast_dtype, name_of, require_kernels

    require_kernels(device := torch.device(name))
    dtype = autocast_dtype("auto", device)
    precision = f"mixed precision in {name_of(dtype)}" if dtype else "float32"
    if name == "cuda":
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, {precision}"
    unseen = f". There is an NVIDIA driver, but torch sees no GPU. {_MATCH_DRIVER}"
    hint = unseen if shutil.which("nvidia-smi") else ""
    return f"{name}, {torch.get_num_threads()} threads, {precision}{hint}"


def _device_and_ops() -> Iterator[Finding]:
    from mmengine.device import get_device

    from widerperson.plugin.upstream.op_checks import op_checks

    device = get_device()
    yield (finding := _check("device", partial(_describe, device), _MATCH_DRIVER))
    if finding.fix:
        return

    def run(check: Callable[[str], bool], source: str) -> str:
        if not check(device):
            raise ArithmeticError(f"{source} gives a wrong answer")
        return f"from {source}, right on {device}"

    for name, source, check in op_checks():
        fix = "`pip uninstall mmcv`, then install mmcv-lite==2.1.0." if "mmcv" in source else None
        yield _check(name, partial(run, check, source), fix or _REINSTALL_TORCH)
