"""rawlight's rule for outputs, under this program's name."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from rawlight import outputs
from rawlight.outputs import BusyError, checksum
from widerperson.files import json_text

__all__ = ["BusyError", "Outputs", "checksum"]


class Outputs(outputs.Outputs):
    PROGRAM = "widerperson"

    def __init__(
        self, folder: Path, command: str, unrecorded: Callable[[], Iterable[Path]] = tuple
    ) -> None:
        super().__init__(folder, command)
        self._unrecorded = unrecorded

    @cached_property
    def _checksums(self) -> dict[str, set[str]]:
        self._checksums = super()._checksums
        if not self.has_record:
            self.adopt(self._unrecorded())
        return self._checksums

    def write_json(self, path: Path, value: object, indent: int | None = None) -> None:
        self.write_text(path, json_text(value, indent))


def is_our_json(path: Path, *keys: str) -> bool:
    """For `unrecorded`: whether a file is a JSON object with our version and all of `keys`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and {"widerperson_version", *keys} <= content.keys()
