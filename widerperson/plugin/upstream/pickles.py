"""Loading checkpoints without running their code.

mmengine pickles its log history into every checkpoint, and torch 2.6 and later refuse to unpickle
that. Here each class or function that torch does not trust is replaced by one that does nothing,
so the tensors load and the rest is inert. Before 2.6, mmengine runs whatever a file holds, and
torch cannot make such replacements, so there such a file is refused.
"""

import os
import pickle
import pickletools
import tarfile
import tempfile
import zipfile
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlparse

import safetensors.torch
import torch
from mmengine.runner import checkpoint as mmengine_checkpoint

from widerperson.errors import InputError
from widerperson.files import StrPath

CAN_SUBSTITUTE = hasattr(torch.serialization, "get_unsafe_globals_in_checkpoint")  # torch 2.6


class _Inert:
    def __init__(self, *args: object, **kwargs: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _TorchWithoutCode:
    """`torch`, for mmengine's loaders of other schemes, such as `s3://`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def load(self, source: StrPath | BinaryIO, *args: object, **kwargs: object) -> dict[str, Any]:
        if isinstance(source, str | os.PathLike):
            return load(source)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "downloaded.pth")).write_bytes(source.read())
            return load(path)


def install() -> None:
    """Send mmengine's own loading, such as `init_cfg=dict(type="Pretrained")`, through `load`."""
    mmengine_checkpoint.torch = safe_torch = _TorchWithoutCode()
    mmengine_checkpoint.CheckpointLoader.register_scheme("", safe_torch.load, force=True)
    mmengine_checkpoint.load_url = safe_torch.load


def load(location: StrPath) -> dict[str, Any]:
    """A torch or safetensors file, from a path or an http(s) address, with tensors on the CPU."""
    path = _local_file(str(location))
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if _escapes_weights_only(path):
            raise pickle.UnpicklingError
        with _untrusted_made_inert(path):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise InputError(f"{path}: cannot be read as a checkpoint. Is it cut short?") from None
    except Exception as error:  # an unpickler fed the wrong bytes can raise anything
        raise InputError(f"{path}: {_cause(error)}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no dictionary of weights. Save the model's state_dict().")
    if isinstance(content.get("meta"), dict):
        content["meta"].pop("config", None)  # Python source, which mmengine runs on resuming
    return content


def _local_file(location: str) -> Path:
    address = urlparse(location)
    if address.scheme not in ("http", "https"):
        if not (path := Path(location).expanduser()).is_file():
            raise InputError(f"{location}: no such checkpoint file.")
        return path
    path = Path(torch.hub.get_dir(), "checkpoints", Path(address.path).name)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(location, str(path))
        except OSError as error:
            raise InputError(f"{location}: cannot be downloaded ({error}).") from None
    return path


def _escapes_weights_only(path: Path) -> bool:
    """Before 2.6, torch runs TorchScript and its oldest format, a tar, even with `weights_only`."""
    with suppress(tarfile.TarError), tarfile.open(path, "r:") as tar:
        return bool(tar.next())
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(Path(name).name == "constants.pkl" for name in archive.namelist())


def _untrusted_made_inert(path: Path) -> AbstractContextManager[Any]:
    if not CAN_SUBSTITUTE:
        return nullcontext()
    if zipfile.is_zipfile(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    else:
        names = _globals_in_old_format(path)  # where torch trusts a name, its own meaning wins
    return torch.serialization.safe_globals([(_Inert, name) for name in names])


def _globals_in_old_format(path: Path) -> list[str]:
    """mmdet publishes models in torch's old format: three small pickles, then the content."""
    with path.open("rb") as file:
        steps = chain.from_iterable(pickletools.genops(file) for _ in range(4))
        names = {str(name) for step, name, _ in steps if step.name == "GLOBAL"}
    return [name.replace(" ", ".").replace("__builtin__", "builtins") for name in names]


def _cause(error: Exception) -> str:
    if not isinstance(error, pickle.UnpicklingError):
        return "cannot be read as a checkpoint. It is cut short, or another kind of file."
    newer = "" if CAN_SUBSTITUTE else " Torch 2.6 or later can take its tensors alone."
    return (
        f"holds Python objects that could run code, and was not loaded.{newer} If you trust the "
        "file, load it yourself and save only its state_dict."
    )
