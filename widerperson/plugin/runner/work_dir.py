"""What a training run keeps in its folder."""

import json
import logging
import re
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from widerperson.data.conversion import usual_file_name, write, write_as_usual
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS
from widerperson.files import StrPath, new_folder
from widerperson.outputs import Outputs, checksum
from widerperson.plugin.datasets.metric import MissRateMetric
from widerperson.plugin.runner.checkpoints import write_checkpoint

log = logging.getLogger(__name__)

FINAL, RESULT, CONFIG, LOG = "final.pth", "result.json", "resolved_config.py", "run.log"
TESTED, REPLACED, HELD_OUT = "checkpoint.json", "replaced", "held_out.json"
_OF_VALIDATION = (RESULT, "detections.", "submission.")
_NUMBERED = re.compile(r"(best_.+_)?(iter|epoch)_(\d+)\.pth")


class WorkDir(Outputs):
    """The files that `train` wrote in a folder."""

    def __init__(self, folder: StrPath) -> None:
        super().__init__(Path(folder), "train")

    def adopt_run(self, resumed: Path) -> None:
        """A run from before the records goes on in its own folder, with the files that it has."""
        if not self.has_record and resumed.parent.resolve() == self.folder.resolve():
            self.adopt(self.folder / name for name in (resumed.name, CONFIG, FINAL, RESULT))

    def claim(
        self, resume: bool | StrPath, overwrite: bool, load_from: str | None = None
    ) -> str | None:
        """Refuse a run that would replace or mix with another. Returns the checkpoint to resume."""
        if overwrite:
            if resume:
                raise InputError("Give --resume or --overwrite, not both.")
            if load_from and Path(load_from).resolve() in map(Path.resolve, self.own()):
                raise InputError(
                    f"{load_from}: --overwrite would delete it. Use another --work-dir."
                )
            return None
        if resume is True and (latest := self.latest_checkpoint()):
            return str(latest)
        named = None if isinstance(resume, bool) else Path(resume)
        earlier = earlier_run(self.folder)
        if earlier and not (named and named.parent.resolve() == self.folder.resolve()):
            go_on = "continue it with --resume, " if self.latest_checkpoint() else ""
            raise InputError(
                f"{self.folder}: already holds a run ({earlier[0].name}). You can {go_on}replace "
                "what `train` wrote with --overwrite, or choose another --work-dir."
            )
        return str(named) if named else None

    def latest_checkpoint(self) -> Path | None:
        """This run's own. In a folder that no run has begun in, the latest that was put there."""
        newest_first = periodic_checkpoints(self.folder)[::-1]
        own = next(filter(self.is_own, newest_first), None)
        return own if own or self.is_own(self.folder / CONFIG) else next(iter(newest_first), None)

    def save(self, checkpoint: Mapping[str, Any], path: Path) -> None:
        """A checkpoint that replaces another takes that one's scores away with it."""
        before = checksum(path) if path.is_file() else None
        with self.writing(path) as temporary:
            write_checkpoint(checkpoint, temporary)
        if before and before != checksum(path):
            files = [*self.folder.iterdir(), *self.folder.glob("val_*/*")]
            scores = [each for each in files if each.name.startswith(_OF_VALIDATION)]
            self.remove(scores if path.name == FINAL else [])
            self._set_tests_aside({before})

    def validation_files(self, metric: MissRateMetric) -> list[Path]:
        """The detections, the result and any held-out annotations.

        Of several datasets, each has a folder for them.
        """
        folder = self.folder / f"val_{metric.prefix}" if metric.dataset else self.folder
        names = [usual_file_name(metric.truth), RESULT, *([HELD_OUT] if metric.is_held_out else [])]
        return [folder / name for name in names]

    def save_validation(self, metric: MissRateMetric) -> None:
        """The final model's detections, and their result if the split is labelled."""
        assert metric.detections is not None
        folder = self.validation_files(metric)[0].parent
        with TemporaryDirectory() as scratch:  # a format tells its kinds of file by their names
            write_as_usual(metric.detections, metric.truth, Path(scratch))
            if metric.is_held_out:  # for `eval` and `compare`, as no file has it
                write(metric.truth, Path(scratch, HELD_OUT), "coco")
            for written in Path(scratch).glob("[!.]*"):
                with self.writing(folder / written.name) as temporary:
                    shutil.copyfile(written, temporary)
        if metric.result:
            self.write_json(folder / RESULT, metric.result.to_dict(), indent=2)

    def save_config(self, text: str, resumed_at: int) -> None:
        """If a resumed run has other settings, the earlier ones are kept under another name."""
        path = self.folder / CONFIG
        if resumed_at and self.is_own(path) and (old := path.read_text("utf-8")) != text:
            stem = f"{path.stem}_until_{resumed_at}"
            names = (self.folder / f"{stem}{f'_{n}' if n > 1 else ''}.py" for n in count(1))
            self.write_text(next(name for name in names if not name.exists()), old)
        self.write_text(path, text)

    def clear(self) -> None:
        if weights := [path for path in self.own() if path.suffix == ".pth"]:
            self._set_tests_aside(set(map(checksum, weights)))
        super().clear()

    def _set_tests_aside(self, checksums: set[str]) -> None:
        """Move the tests of checkpoints that are gone, so that none passes for the new model's."""
        for folder in sorted(filter(Path.is_dir, self.folder.glob("test_*"))):
            tests, tested = Outputs(folder, "test"), folder / TESTED
            if tests.is_own(tested) and json.loads(tested.read_bytes())["checksum"] in checksums:
                tests.move_to(aside := new_folder(self.folder / REPLACED / folder.name))
                log.info("%s tested a model that has been replaced, and is now %s.", folder, aside)


def periodic_checkpoints(work_dir: Path) -> list[Path]:
    """From the oldest to the newest. Each is whole, as it was renamed into place."""
    matches = filter(None, (_NUMBERED.fullmatch(path.name) for path in work_dir.glob("*.pth")))
    numbered = sorted((int(match[3]), match[0]) for match in matches if not match[1])
    return [work_dir / name for _, name in numbered]


def earlier_run(work_dir: Path) -> list[Path]:
    """The checkpoints and result of a run that this folder already holds, whoever wrote them."""
    finished = [work_dir / name for name in (FINAL, RESULT) if (work_dir / name).exists()]
    return [*finished, *periodic_checkpoints(work_dir)]


def record_test(folder: Path, checkpoint: StrPath) -> None:
    """Say which checkpoint a finished test was of. Its folder was new, so all in it is its own."""
    path = Path(checkpoint).expanduser()
    tested = dict(checkpoint=str(checkpoint), checksum=checksum(path) if path.is_file() else "")
    outputs = Outputs(folder, "test")
    outputs.adopt(folder.iterdir())
    outputs.write_json(folder / TESTED, VERSIONS | tested, indent=2)
