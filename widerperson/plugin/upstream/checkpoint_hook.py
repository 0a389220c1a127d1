"""Periodic checkpoints that cost no other file.

mmengine's hook deletes by name, whoever wrote the file, and takes those names from the checkpoint
that it resumes. It also deletes the oldest checkpoint before the next is safely written.
"""

import re
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend
from mmengine.hooks import CheckpointHook

from widerperson.outputs import Outputs


class _OwnFiles(LocalBackend):
    """The disk as the hook sees it: it can find, and so delete, only what the run wrote."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs

    def isfile(self, path: str) -> bool:
        return Path(path).parent == self._outputs.folder and self._outputs.is_own(Path(path))

    def isdir(self, path: str) -> bool:
        return False


class OwnCheckpointHook(CheckpointHook):
    """What our runner builds where a config says `CheckpointHook`."""

    def before_train(self, runner: Any) -> None:
        runner.message_hub.pop_info("keep_ckpt_ids")
        super().before_train(runner)
        self.file_backend = _OwnFiles(runner.files_in(self.out_dir))

    def in_the_way(self, runner: Any) -> list[Path]:
        """The files in the work dir that have the name of a checkpoint which is yet to come."""
        now, last = (
            (runner.epoch, runner.max_epochs) if self.by_epoch else (runner.iter, runner.max_iters)
        )
        return [
            path
            for step, path in self._saved(Path(runner.work_dir))
            if now < step <= last and (step == last or step % self.interval == 0 < self.interval)
        ]

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        name, outputs = self.filename_tmpl.format(step), runner.files_in(self.out_dir)
        self.last_ckpt = str(outputs.folder / name)
        wanted = dict(save_optimizer=self.save_optimizer, meta=meta)
        runner.save_checkpoint(
            self.out_dir, name, save_param_scheduler=self.save_param_scheduler, **wanted
        )
        if self.max_keep_ckpts > 0 and is_main_process():
            saved = (path for at, path in self._saved(outputs.folder) if at <= step)
            outputs.remove(list(filter(outputs.is_own, saved))[: -self.max_keep_ckpts])

    def _saved(self, folder: Path) -> list[tuple[int, Path]]:
        """Each file that has the name of a step's checkpoint, from the oldest to the newest."""
        return sorted(
            {
                (step, path)
                for path in folder.iterdir()
                for step in map(int, re.findall(r"\d+", path.name))
                if path.name == self.filename_tmpl.format(step)
            }
        )
