"""What a training run keeps in its folder."""

import re
from pathlib import Path

from widerperson.errors import InputError
from widerperson.files import StrPath, remove

FINAL, RESULT, CONFIG, LOG = "final.pth", "result.json", "resolved_config.py", "run.log"


def periodic_checkpoints(work_dir: Path) -> list[Path]:
    """From the oldest to the newest. Each is whole, as it was renamed into place."""
    matches = (re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", p.name) for p in work_dir.glob("*.pth"))
    numbered = sorted((int(match[1]), match[0]) for match in matches if match)
    return [work_dir / name for _, name in numbered]


def earlier_run(work_dir: Path) -> list[Path]:
    """The checkpoints and result of a run that this folder already holds."""
    finished = [work_dir / name for name in (FINAL, RESULT) if (work_dir / name).exists()]
    return [*finished, *periodic_checkpoints(work_dir)]


def claim(
    work_dir: Path, resume: bool | StrPath, overwrite: bool, load_from: str | None = None
) -> str | None:
    """Refuse a run that would replace or mix with another. Returns the checkpoint to resume."""
    earlier = earlier_run(work_dir)
    if overwrite:
        if resume:
            raise InputError("Give --resume or --overwrite, not both.")
        if load_from and Path(load_from).resolve() in [path.resolve() for path in earlier]:
            raise InputError(f"{load_from}: --overwrite would delete it. Use another --work-dir.")
        return None
    if resume is True and (saved := periodic_checkpoints(work_dir)):
        return str(saved[-1])
    named = None if isinstance(resume, bool) else Path(resume)
    if earlier and not (named and named.parent.resolve() == work_dir.resolve()):
        go_on = "continue it with --resume, " if periodic_checkpoints(work_dir) else ""
        raise InputError(
            f"{work_dir}: already holds a run ({earlier[0].name}). You can {go_on}replace it with "
            "--overwrite, or choose another --work-dir."
        )
    return str(named) if named else None


def clear(work_dir: Path) -> None:
    for path in earlier_run(work_dir):
        remove(path)
