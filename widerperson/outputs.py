"""rawlight's rule for outputs, under this program's name."""

from pathlib import Path

from rawlight import outputs
from rawlight.outputs import BusyError, checksum
from widerperson.files import json_text

__all__ = ["BusyError", "Outputs", "checksum"]


class Outputs(outputs.Outputs):
    PROGRAM = "widerperson"

    def write_json(self, path: Path, value: object, indent: int | None = None) -> None:
        self.write_text(path, json_text(value, indent))
