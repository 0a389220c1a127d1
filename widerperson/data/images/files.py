"""A picture's file, which may be a frame of a `.seq` video."""

from pathlib import Path

from widerperson.data import names
from widerperson.data.images import seq


def stored_bytes(path: Path) -> int:
    """0 for a frame of a video."""
    return 0 if seq.is_frame(path) else names.on_disk(path).stat().st_size


def image_exists(path: Path) -> bool:
    return names.on_disk(path.parent if seq.is_frame(path) else path).is_file()
