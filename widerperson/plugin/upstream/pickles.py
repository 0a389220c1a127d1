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
    """`torch`, for mmengine's loaders of files and of schemes such as `s3://`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def load(self, source: StrPath | BinaryIO, map_location: Any = None) -> dict[str, Any]:
        if isinstance(source, str | os.PathLike):
            return load(source, map_location)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "downloaded.pth")).write_bytes(source.read())
            return load(path, map_location)


def install() -> None:
    """Send mmengine's own loading, such as `init_cfg=dict(type="Pretrained")`, through `load`."""
    mmengine_checkpoint.torch, mmengine_checkpoint.load_url = _TorchWithoutCode(), _load_url


def _load_url(url: str, model_dir: str | None = None, map_location: Any = None, **how: Any) -> Any:
    """As torch's `load_state_dict_from_url`."""
    return load(_downloaded(url, model_dir, **how), map_location)


def load(location: StrPath, map_location: Any = "cpu") -> dict[str, Any]:
    """A torch or safetensors file, from a path or an http(s) address."""
    is_remote = urlparse(str(location)).scheme in ("http", "https")
    path = _downloaded(str(location)) if is_remote else Path(location).expanduser()
    if not path.is_file():
        raise InputError(f"{location}: no such checkpoint file.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if _escapes_weights_only(path):
            raise pickle.UnpicklingError
        with _untrusted_made_inert(path):
            content = torch.load(path, map_location, weights_only=True)
    except OSError:
        raise InputError(f"{path}: cannot be read as a checkpoint. Is it cut short?") from None
    except Exception as error:  # an unpickler fed the wrong bytes can raise anything
        raise InputError(f"{path}: {_cause(error)}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no dictionary of weights. Save the model's state_dict().")
    if isinstance(content.get("meta"), dict):
        content["meta"].pop("config", None)  # Python source, which mmengine runs on resuming
    return content


def _downloaded(
    url: str,
    folder: str | None = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
) -> Path:
    name = file_name or Path(urlparse(url).path).name
    path = Path(folder or Path(torch.hub.get_dir(), "checkpoints"), name)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        stated = torch.hub.HASH_REGEX.search(name) if check_hash else None
        try:
            torch.hub.download_url_to_file(url, str(path), stated[1] if stated else None, progress)
        except OSError as error:
            raise InputError(f"{url}: cannot be downloaded ({error}).") from None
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
    if "not in the zipfile format" in str(error):
        return (
            f"has torch's old file format, which torch {torch.__version__} no longer loads safely. "
            "If you trust the file, load it yourself and save only its state_dict."
        )
    newer = "" if CAN_SUBSTITUTE else " Torch 2.6 or later can take its tensors alone."
    return (
        f"holds Python objects that could run code, and was not loaded.{newer} If you trust the "
        "file, load it yourself and save only its state_dict."
    )
