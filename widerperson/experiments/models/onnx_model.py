"""A file that `export` wrote, on onnxruntime."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from widerperson.data.images import Pixels
from widerperson.errors import InputError
from widerperson.experiments.models.base import Found, Model, Prepared, device_name
from widerperson.extras import import_extra
from widerperson.outputs import checksum
from widerperson.plugin.runner.seen import SeenImages

SUFFIX = ".onnx"
ONNX_FORMAT_VERSION = 1
METADATA_KEY = "widerperson"
INPUT, OUTPUTS = "image", ("boxes", "scores")
_CUDA = "CUDAExecutionProvider"


class OnnxModel(Model):
    """It runs on the GPU if onnxruntime's build can."""

    input_size: tuple[int, int]

    def __init__(
        self,
        file: Path,
        precision: str = "full",
        device: object = None,
        input_size: tuple[int, int] | None = None,
    ) -> None:
        if not file.is_file():
            raise InputError(f"{file}: no such file.")
        if precision == "mixed":
            raise InputError(f"{file}: an exported model runs in float32, not in mixed precision.")
        self._file, self.device = file, torch.device("cpu")  # where its images are to be given
        self._session = _session(file, device)
        self.described = _description(self._session, file)
        self.input_size = max(self.described["input_size"]), min(self.described["input_size"])
        self.seen = SeenImages(**self.described.get("seen", {}))
        self.levels = tuple(self.described.get("levels") or ()) or None
        self.threshold, self.parameters = map(self.described.get, ("threshold", "parameters"))
        if input_size and sorted(input_size) != sorted(self.input_size):
            raise InputError(
                f"{file}: was exported with the input size {self.input_size}. "
                "For another, export it again with --input-size."
            )

    @cached_property
    def identity(self) -> str:
        return checksum(self._file)

    def prepare(self, image: Pixels | Path) -> Prepared | None:
        assert not isinstance(image, Path)
        height, width = image.shape[:2]
        vanishes = min(height, width) * self.input_size[0] / max(height, width) < 0.5
        return None if vanishes else Prepared((height, width), image)

    def find(self, batch: list[Any]) -> list[Found]:
        found, cap = [], self.described["max_detections"]
        for rgb in batch:
            boxes, scores = self._session.run(OUTPUTS, {INPUT: np.ascontiguousarray(rgb)})
            rows = np.column_stack([boxes.astype(np.float64).round(2), scores])
            is_capped = cap and len(rows) >= cap
            found.append(Found(rows, [f"{cap} (max_per_img at its export)"] if is_capped else []))
        return found


def _session(file: Path, device: object) -> Any:
    onnxruntime = import_extra("onnxruntime", "onnx")
    kind, _, number = device_name(device).partition(":")
    has_gpu = kind != "cpu" and _CUDA in onnxruntime.get_available_providers()
    own = torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # one of a job's GPUs
    gpus = [(_CUDA, dict(device_id=int(number or own)))] if has_gpu else []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    try:
        session = onnxruntime.InferenceSession(str(file), options, [*gpus, "CPUExecutionProvider"])
    except Exception as error:  # its errors have no common base
        cause = str(error).rpartition(":")[2].strip(" .")
        raise InputError(f"{file}: cannot be read as an ONNX model ({cause}).") from None
    # Where the GPU fails it, at the start or later, onnxruntime would go on with the CPU.
    if device is not None and kind != ("cuda" if _CUDA in session.get_providers() else "cpu"):
        raise InputError(
            f"onnxruntime cannot run on {device}. A GPU needs onnxruntime-gpu, with the versions "
            "of CUDA and cuDNN that it was built for."
        )
    if device is not None:
        session.disable_fallback()
    return session


def _description(session: Any, file: Path) -> dict[str, Any]:
    if not (text := session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)):
        raise InputError(
            f"{file}: was not written by `widerperson export`, so what its inputs and outputs mean "
            "is unknown. Run it with its own tool, and give the detections to `eval`."
        )
    if (described := json.loads(text))["format_version"] > ONNX_FORMAT_VERSION:
        raise InputError(f"{file}: has a later format. Upgrade widerperson to read it.")
    return described
