"""Time detectors on ten of a dataset's validation photos, from the file to the final boxes.

Usage: python benchmarks/detection_speed.py DATASET MODEL ...

A MODEL is a checkpoint, an export or hf:NAME. `:full` after a checkpoint runs it in float32.
"""

import statistics
import sys
from functools import partial
from timeit import timeit

import torch

from widerperson import read_annotations
from widerperson.experiments import Detector

PHOTOS = 10


def main(dataset: str, *models: str) -> None:
    truth = read_annotations(dataset, "val")
    photos = [truth.image_path(image) for image in truth.images[: PHOTOS + 1]]
    for model in models:
        detect = Detector(model.removesuffix(":full"), "full" if model.endswith(":full") else None)
        _, *seconds = (timeit(partial(detect, photo), number=1) for photo in photos)  # one warms up
        print(f"{model}: {statistics.median(seconds):.2f} s, on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
