"""What a training run keeps in its folder."""

import logging
import re
from pathlib import Path

from widerperson.errors import InputError
from widerperson.files import remove

log = logging.getLogger(__name__)

FINAL, RESULT, CONFIG, LOG = "final.pth", "result.json", "config.py", "run.log"


def periodic_checkpoints(work_dir: Path) -> list[Path]:
    """From the oldest to the newest. Each is whole, as it was renamed into place."""
    matches = (re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", p.name) for p in work_dir.glob("*.pth"))
    numbered = sorted((int(match[1]), match[0]) for match in matches if match)
    return [work_dir / name for _, name in numbered]


def earlier_run(work_dir: Path) -> list[Path]:
    """The checkpoints and result of a run that this folder already holds."""
    finished = [work_dir / name for name in (FINAL, RESULT) if (work_dir / name).exists()]
    return [*finished, *periodic_checkpoints(work_dir)]


def require_unused(work_dir: Path) -> None:
    if found := earlier_run(work_dir):
        raise InputError(
            f"{work_dir}: already holds a run ({found[0].name}). Continue it with --resume, "
            "replace it with --overwrite, or choose another --work-dir."
        )


def checkpoint_to_resume(work_dir: Path) -> str | None:
    """The newest periodic checkpoint; None if the run never got as far as one."""
    if saved := periodic_checkpoints(work_dir):
        return str(saved[-1])
    if earlier_run(work_dir):
        raise InputError(f"{work_dir}: the run has finished, and has no iter_*.pth to resume.")
    log.warning("%s: has no checkpoint to resume, so training starts afresh.", work_dir)
    return None


def clear(work_dir: Path) -> None:
    for path in earlier_run(work_dir):
        remove(path)
