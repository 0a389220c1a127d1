"""Commands that run a network. Each imports `experiments`, and so torch, only when called."""

import logging
import os
import re
import sys
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rawlight.options import PixelLevels, parse_levels
from rawlight.terminal import print_json
from widerperson.cli.options import (
    AsJson,
    By,
    Images,
    Imports,
    PersonCategory,
    ProtocolName,
    Split,
    Truth,
)
from widerperson.cli.output import print_result, print_tables, result_tables
from widerperson.data import read_annotations
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS

log = logging.getLogger(__name__)

Precision = Enum("Precision", {"auto": "auto", "mixed": "mixed", "full": "full"})
Format = Enum("Format", {"coco": "coco", "crowdhuman": "crowdhuman"})
Launcher = Enum("Launcher", {"none": "none", "pytorch": "pytorch", "slurm": "slurm", "mpi": "mpi"})

Config = Annotated[
    str,
    Argument(help="A file, a shipped name such as custom/crowd_small, or hf:NAME to fine-tune."),
]
Checkpoint = Annotated[str, Argument(help="A checkpoint, such as final.pth.")]
_MODEL = "A checkpoint, an exported .onnx, or hf:NAME for a detector on Hugging Face."
Model = Annotated[str, Argument(help=_MODEL)]
ConfigOption = Annotated[
    str | None, Option(metavar="FILE", help="For a checkpoint that is not from `train`.")
]
InputSize = Annotated[
    str | None,
    Option(metavar="N", help="Resize images to fit this: 896, or 1400x800. Default: the model's."),
]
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


def demo(work_dir: WorkDir = None, overwrite: Overwrite = False) -> None:
    """Train, score and darken on generated crowds, in a few minutes, with no download."""
    from widerperson import experiments

    run = experiments.demo(work_dir, overwrite=overwrite)
    assert run.result
    print("On generated scenes that the detector has not seen:")
    print_result(run.result)
    print(f"On {len(run.sweep.subjects)} of them, as a simulated sensor sees them in less light:")
    print(experiments.light.answer(run.sweep)[0])
    log.info("The scenes, final.pth, result.json, pictures/ and light/ are in %s.", run.folder)


def train(
    config: Config,
    data_roots: Annotated[
        list[Path] | None,
        Option("--data-root", metavar="DIR", help="The dataset's folder. Repeat it for several."),
    ] = None,
    weights: Annotated[
        list[float] | None,
        Option(
            "--data-weight",
            metavar="N",
            help="Once for each --data-root: how often its images are drawn. Default: 1.",
        ),
    ] = None,
    images: Images = None,
    hold_out: Annotated[
        float | None,
        Option(metavar="SHARE", help="With no val split: validate on this share, such as 0.2."),
    ] = None,
    work_dir: WorkDir = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the latest checkpoint, or from one named next.")
    ] = False,
    resume_from: Annotated[str | None, Option(hidden=True)] = None,
    overwrite: Overwrite = False,
    precision: PrecisionOption = None,
    person_category: PersonCategory = None,
    levels: PixelLevels = None,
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
    options = as_options(cfg_options, precision, person_category, launcher, local_rank, levels)
    if auto_scale_lr:
        options["auto_scale_lr.enable"] = True
    with redirect_stdout(sys.stderr):
        run = experiments.train(
            config,
            data_root=_weighted(data_roots or [], weights),
            images=images,
            hold_out=hold_out,
            work_dir=work_dir,
            resume=resume if resume_from in (None, "auto") else str(resume_from),
            overwrite=overwrite,
            options=options,
        )
    print_tables(*(table for result in run.results.values() for table in result_tables(result)))
    log.info("The model is %s. Beside it are batch.jpg and training.png.", run.folder / "final.pth")


def test(
    config: Annotated[
        str,
        Argument(metavar="[CONFIG]", help="Needed only for a checkpoint that is not from `train`."),
    ],
    model: Annotated[str | None, Argument(metavar="MODEL", help=_MODEL, show_default=False)] = None,
    data_root: DataRoot = None,
    images: Images = None,
    input_size: InputSize = None,
    split: Annotated[str | None, Option(metavar="NAME", help="Default: val.")] = None,
    protocol: ProtocolName = None,
    by: By = None,
    work_dir: WorkDir = None,
    precision: PrecisionOption = None,
    person_category: PersonCategory = None,
    levels: PixelLevels = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    as_json: AsJson = False,
    launcher: LauncherOption = None,
    local_rank: LocalRank = 0,
) -> None:
    """Score a model on a split. On an unlabelled split, write the submission."""
    from widerperson import experiments

    options = as_options(
        cfg_options, precision, person_category, launcher, local_rank, levels, input_size
    )
    places: dict[str, Any] = dict(data_root=data_root, images=images, work_dir=work_dir)
    places |= dict(split=split, protocol=protocol, by=by)
    with redirect_stdout(sys.stderr):
        run = experiments.test(config, model, options=options, **places)
    if run.detections is None:
        return
    if run.result:
        print_result(run.result, as_json)
    elif as_json:
        count, file = len(run.detections.image_ids), str(run.detections_file)
        print_json(VERSIONS | dict(protocol=None, images=count, subsets={}, submission=file))
    what = "The detections are" if run.result else "This split has no labels. The submission is"
    log.info("%s %s.", what, run.detections_file)


def detect(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, videos, and folders to search for them.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the boxes, pictures/ and videos/.")],
    min_score: Annotated[
        float | None,
        Option(min=0, max=1, help="The lowest score drawn. Default: the model's own, or 0.5."),
    ] = None,
    input_size: InputSize = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="Such as cpu or cuda:1. Default: the GPU, if any.")
    ] = None,
    precision: PrecisionOption = None,
    levels: PixelLevels = None,
    config: ConfigOption = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    overwrite: Overwrite = False,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Name a damaged file and go on.")
    ] = False,
    to: Annotated[
        Format, Option(help="The file's format: COCO results, or CrowdHuman's dtboxes.")
    ] = Format.coco,
) -> None:
    """Find people in photos and videos, and write their boxes and annotated copies."""
    from widerperson import experiments

    with redirect_stdout(sys.stderr):
        found = experiments.detect(
            model,
            inputs,
            out,
            min_score=min_score,
            precision=precision.value if precision else None,
            config=config,
            options=as_options(cfg_options),
            device=device,
            input_size=_size(input_size),
            levels=parse_levels(levels),
            overwrite=overwrite,
            skip_unreadable=skip_unreadable,
            to=to.value,
        )
    if photos := len(found.image_ids):
        least, people = f"{found.threshold:.4g}", (found.scores >= (found.threshold or 0)).sum()
        print(f"Images: {photos:,}. People with a score of {least} or more: {people:,}.")
        log.info("detections.json and pictures/ are in %s.", out)


def export(
    checkpoint: Checkpoint,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The new file.")],
    input_size: InputSize = None,
    check_on: Annotated[
        list[Path] | None,
        Option(metavar="PHOTO", help="Compare it with the checkpoint on this too. Repeatable."),
    ] = None,
    config: ConfigOption = None,
    cfg_options: CfgOptions = None,
    imports: Imports = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a detector as one ONNX file, from pixels to final boxes, and check it against torch."""
    from widerperson import experiments

    with redirect_stdout(sys.stderr):
        done = experiments.export(
            checkpoint,
            file,
            config=config,
            input_size=_size(input_size),
            options=as_options(cfg_options),
            check_on=check_on or (),
            overwrite=overwrite,
        )
    print(
        f"Wrote {done.file}, which resizes images to fit {'x'.join(map(str, done.input_size))}. "
        f"{done.boxes_alike} of the {done.boxes_checked} boxes compared agree with torch's."
    )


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


def _weighted(roots: list[Path], weights: list[float] | None) -> Any:
    if weights and len(weights) != len(roots):
        raise InputError(
            f"Give --data-weight once for each of the {len(roots)} --data-root options."
        )
    if len(roots) < 2:
        return next(iter(roots), None)
    pairs = zip(roots, weights or [1] * len(roots), strict=True)
    return [dict(data_root=str(root), weight=weight) for root, weight in pairs]


def _size(text: str | None) -> int | tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\(?(\d+)(?:[x, ]+(\d+))?\)?", text)):
        raise InputError(f"--input-size is {text!r}; expected pixels, as 896 or 1400x800.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def as_options(
    assignments: list[str] | None,
    precision: Precision | None = None,
    person_category: str | None = None,
    launcher: Launcher | None = None,
    local_rank: int = 0,
    levels: str | None = None,
    input_size: str | None = None,
) -> dict[str, Any]:
    from widerperson.experiments.configs import merged, parse_options

    os.environ.setdefault("LOCAL_RANK", str(local_rank))
    flags = dict(
        precision=precision and precision.value,
        person_category=person_category,
        launcher=launcher and launcher.value,
        levels=parse_levels(levels),
        input_size=_size(input_size),
    )
    return merged(parse_options(assignments or []), flags)
