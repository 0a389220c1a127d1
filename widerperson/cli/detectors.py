"""Commands that run a network. Each imports `experiments`, and so torch, only when called."""

import logging
import os
import sys
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rawlight.terminal import print_json
from widerperson.cli.commands import ModelCommand
from widerperson.cli.options import AsJson, Images, Imports, PersonCategory, Split, Truth
from widerperson.cli.output import print_result
from widerperson.data import read_annotations
from widerperson.evaluation.result import VERSIONS
from widerperson.report.pictures import DEFAULT_MIN_SCORE

log = logging.getLogger(__name__)

Precision = Enum("Precision", {"auto": "auto", "mixed": "mixed", "full": "full"})
Format = Enum("Format", {"coco": "coco", "crowdhuman": "crowdhuman"})
Launcher = Enum("Launcher", {"none": "none", "pytorch": "pytorch", "slurm": "slurm", "mpi": "mpi"})

Config = Annotated[str, Argument(help="A file, or a shipped name such as widerperson/frcnn_vgg16.")]
Checkpoint = Annotated[str, Argument(help="A checkpoint, such as final.pth.")]
DataRoot = Annotated[Path | None, Option(metavar="DIR", help="The dataset's folder.")]
WorkDir = Annotated[Path | None, Option(metavar="DIR", help="Default: a folder in work_dirs/.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run's output.")]
CfgOptions = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE ...", help="Change settings of the config.")
]
PrecisionOption = Annotated[
    Precision | None, Option(help="Default: auto, which is mixed wherever that is faster.")
]
_MMDET = "As in mmdet's scripts"
LauncherOption = Annotated[Launcher | None, Option(help="Job launcher.", rich_help_panel=_MMDET)]
LocalRank = Annotated[int, Option("--local-rank", "--local_rank", hidden=True)]


class TrainCommand(ModelCommand):
    """As in mmdet, `--resume` stands alone, or has `auto` or a checkpoint after it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        at = args.index("--resume") + 1 if "--resume" in args[:-1] else 0
        if at and (args[at] == "auto" or args[at].endswith(".pth")):
            args = [*args[:at], "--resume-from", *args[at:]]
        return super().parse_args(ctx, args)


def demo(work_dir: WorkDir = None, overwrite: Overwrite = False) -> None:
    """Train, score and darken on generated crowds, in a few minutes, with no download."""
    from widerperson import experiments
    from widerperson.experiments.light.sweeping.page import half_sentence

    run = experiments.demo(work_dir, overwrite=overwrite)
    assert run.result
    print("On generated scenes that the detector has not seen:")
    print_result(run.result)
    print(f"On {len(run.sweep.subjects)} of them, as a simulated sensor sees them in less light:")
    print(*(half_sentence(run.sweep, mode) for mode in run.sweep.curves), sep="\n")
    log.info("The scenes, final.pth, result.json, pictures/ and light/ are in %s.", run.folder)


def train(
    config: Config,
    data_root: DataRoot = None,
    work_dir: WorkDir = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the latest checkpoint, or from one named next.")
    ] = False,
    resume_from: Annotated[str | None, Option(hidden=True)] = None,
    overwrite: Overwrite = False,
    precision: PrecisionOption = None,
    person_category: PersonCategory = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    amp: Annotated[
        bool, Option("--amp", help="The same as --precision mixed.", rich_help_panel=_MMDET)
    ] = False,
    auto_scale_lr: Annotated[
        bool,
        Option("--auto-scale-lr", help="Scale the rate with the batch.", rich_help_panel=_MMDET),
    ] = False,
    launcher: LauncherOption = None,
    local_rank: LocalRank = 0,
) -> None:
    """Train a detector, and score it on the validation split."""
    from widerperson import experiments

    precision = precision or (Precision.mixed if amp else None)
    options = _options(cfg_options, precision, person_category, launcher, local_rank)
    if auto_scale_lr:
        options["auto_scale_lr.enable"] = True
    with redirect_stdout(sys.stderr):
        run = experiments.train(
            config,
            data_root=data_root,
            work_dir=work_dir,
            resume=resume if resume_from in (None, "auto") else str(resume_from),
            overwrite=overwrite,
            options=options,
        )
    if run.result:
        print_result(run.result)
    log.info("The model is %s.", run.folder / "final.pth")


def test(
    config: Config,
    checkpoint: Checkpoint,
    data_root: DataRoot = None,
    split: Annotated[str | None, Option(metavar="NAME", help="Default: val.")] = None,
    work_dir: WorkDir = None,
    precision: PrecisionOption = None,
    person_category: PersonCategory = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    as_json: AsJson = False,
    launcher: LauncherOption = None,
    local_rank: LocalRank = 0,
) -> None:
    """Score a checkpoint on a split. On an unlabelled split, write the submission."""
    from widerperson import experiments

    options = _options(cfg_options, precision, person_category, launcher, local_rank)
    with redirect_stdout(sys.stderr):
        run = experiments.test(
            config, checkpoint, data_root=data_root, split=split, work_dir=work_dir, options=options
        )
    if run.detections is None:
        return
    if run.result:
        print_result(run.result, as_json)
    elif as_json:
        images, file = len(run.detections.image_ids), str(run.detections_file)
        print_json(VERSIONS | dict(protocol=None, images=images, subsets={}, submission=file))
    what = "The detections are" if run.result else "This split has no labels. The submission is"
    log.info("%s %s.", what, run.detections_file)


def detect(
    checkpoint: Checkpoint,
    images: Annotated[list[Path], Argument(help="Images, and folders to search for images.")],
    out: Annotated[Path, Option(metavar="DIR", help="For detections.json and pictures/.")],
    min_score: Annotated[
        float, Option(min=0, max=1, help="The lowest score drawn. The file has every box.")
    ] = DEFAULT_MIN_SCORE,
    precision: PrecisionOption = None,
    imports: Imports = None,
    overwrite: Overwrite = False,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Name a damaged photo and go on.")
    ] = False,
    to: Annotated[
        Format, Option(help="The file's format: COCO results, or CrowdHuman's dtboxes.")
    ] = Format.coco,
) -> None:
    """Find people in photos, and write their boxes and annotated pictures."""
    from widerperson import experiments

    found = experiments.detect(
        checkpoint,
        images,
        out,
        min_score=min_score,
        precision=precision.value if precision else None,
        overwrite=overwrite,
        skip_unreadable=skip_unreadable,
        to=to.value,
    )
    people, photos = (found.scores >= min_score).sum(), len(found.image_ids)
    print(f"Images: {photos:,}. People with a score of {min_score:g} or more: {people:,}.")
    log.info("detections.json and pictures/ are in %s.", out)


def propose(
    checkpoint: Checkpoint,
    truth: Truth,
    out: Annotated[Path, Option(metavar="FILE", help="A new .zip or .json.")],
    count: Annotated[int, Option(help="The most proposals for an image.")] = 1000,
    split: Split = None,
    imports: Imports = None,
    images: Images = None,
    person_category: PersonCategory = None,
) -> None:
    """Write the proposals of a Faster R-CNN's first stage on a split, for `recall`."""
    from widerperson import experiments

    dataset = read_annotations(truth, split, person_category, images)
    found = experiments.propose(checkpoint, dataset, out, count=count)
    print(f"Wrote {len(found.scores):,} proposals for {len(found.image_ids):,} images to {out}.")


def _options(
    assignments: list[str] | None,
    precision: Precision | None,
    person_category: str | None,
    launcher: Launcher | None,
    local_rank: int,
) -> dict[str, Any]:
    from widerperson.experiments.configs import parse_options

    os.environ.setdefault("LOCAL_RANK", str(local_rank))
    flags = dict(
        precision=precision and precision.value,
        person_category=person_category,
        launcher=launcher and launcher.value,
    )
    return parse_options(assignments or []) | {key: value for key, value in flags.items() if value}
