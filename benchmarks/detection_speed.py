"""Time a detector on ten of a dataset's validation photos, from the file to the final boxes.

Usage: python benchmarks/detection_speed.py CHECKPOINT DATASET
       python benchmarks/detection_speed.py facebook/detr-resnet-50 DATASET

The second is the peer, as transformers runs it, and needs `pip install transformers`.
"""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit

import PIL.Image
import torch

from widerperson import read_annotations

PHOTOS = 10


def ours(checkpoint: str) -> Callable[[Path], object]:
    from widerperson.experiments import Detector

    return Detector(checkpoint)


def peer(name: str) -> Callable[[Path], object]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(name)
    model = AutoModelForObjectDetection.from_pretrained(name, use_pretrained_backbone=False)

    @torch.no_grad()
    def detect(path: Path) -> object:
        photo = PIL.Image.open(path).convert("RGB")
        outputs = model(**processor(photo, return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0, [photo.size[::-1]])

    return detect


def main(model: str, dataset: str) -> None:
    detect = ours(model) if Path(model).is_file() else peer(model)
    truth = read_annotations(dataset, "val")
    photos = [truth.image_path(image) for image in truth.images[: PHOTOS + 1]]
    _, *seconds = (timeit(partial(detect, photo), number=1) for photo in photos)  # one to warm up
    print(f"{statistics.median(seconds):.2f} s a photo, on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
