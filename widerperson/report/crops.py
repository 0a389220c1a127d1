"""The worst errors of each kind, cut from their images (the paper's Fig. 12)."""

import io
from collections import Counter
from dataclasses import replace

import numpy as np
import PIL.Image
from matplotlib.figure import Figure as Canvas
from PIL import ImageDraw

from widerperson.analysis import Diagnosis
from widerperson.analysis.diagnosis import key
from widerperson.analysis.error_kinds import FalsePositive, Miss
from widerperson.data import Floats, Ints, Role
from widerperson.data.agreement import offsets
from widerperson.data.boxes import group_rows
from widerperson.data.images import check_size, image_exists, jpeg, read_shown
from widerperson.data.sequences import find_sequences
from widerperson.errors import InputError
from widerperson.evaluation.overlap import heights_px, iou
from widerperson.report.detector_tables import KIND_NAMES
from widerperson.report.lettering import wrapped
from widerperson.report.page import Crop, Figure
from widerperson.report.plotting import PAGE_IN, finished, note_above, styled, text_height_in

PER_KIND, PER_IMAGE = 8, 2
SIZE_WH = (200, 280)
_LABEL_PT, _MIN_COLUMNS = 5, 4  # a narrower sheet would have no room for its key
RED, GREEN, WHITE, BLUE = (255, 45, 45), (0, 230, 90), (235, 235, 235), (50, 170, 255)
_MAX_GAP = 10  # frames for which an error may pause, and still be the same one
_MAX_FAULTS = 20  # by then the fault is the dataset's, and opening more images is no use
Layer = tuple[Floats, tuple[int, int, int], int]  # boxes, their colour and their line width


class Cropper:
    """Finds a diagnosis' worst errors among the images that exist.

    A video repeats an error in frame after frame, so each person or place in it is shown once.
    """

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis, self._matches = diagnosis, diagnosis.matches
        self._truth = truth = diagnosis.matches.truth
        self.has_image = np.array([image_exists(truth.image_path(i)) for i in truth.images])
        self.faults: list[str] = []  # of the images that could not be used
        self.videos = find_sequences(truth)

    def _subjects(self, images: Ints, boxes_xyxy: Floats) -> Ints:
        """A number for each error. In a video, it continues the nearest one of the last frames."""
        subjects, by_image = np.arange(len(images)), group_rows(images, len(self.has_image))
        for frames in self.videos:
            for time, rows in enumerate(by_image[image] for image in frames):
                recent = [by_image[image] for image in frames[max(0, time - _MAX_GAP) : time]]
                if recent and len(before := np.concatenate(recent)):
                    shifts = offsets(boxes_xyxy[rows], boxes_xyxy[before])
                    is_same = shifts.min(axis=1) <= 1  # no edge moved by more than the box's size
                    subjects[rows[is_same]] = subjects[before[shifts.argmin(axis=1)[is_same]]]
        return subjects

    def false_positives(self, name: str) -> Figure | None:
        """The highest-scoring of each kind, among those that 1 FPPI accepts."""
        matches, rows = self._matches, {}
        accepted = self._diagnosis.false_kinds[: self._diagnosis.accepted]
        for kind in FalsePositive:
            ranks = np.flatnonzero(accepted == kind)
            images, boxes = matches.image_index[ranks], matches.boxes_xyxy[ranks]
            labels = [f"score {score:.3g}" for score in matches.scores[ranks]]
            rows[key(kind)] = self._crops(images, boxes, self._subjects(images, boxes), labels)
        caption = (
            f"{name}: the highest-scoring false positives, in red. Green: targets. White: ignored."
        )
        return sheet(f"worst_false_positives_{name}", caption, rows)

    def misses(self, name: str) -> Figure | None:
        """The tallest of each kind, which should have been the easiest."""
        truth, tracks, rows = self._truth, self._truth.track_ids, {}
        heights = heights_px(self._matches.rules.continuous(truth.boxes_xyxy))
        tallest_first = np.argsort(-heights, kind="stable")
        for kind in Miss:
            missed = tallest_first[self._diagnosis.miss_kinds[tallest_first] == kind]
            images, boxes = truth.image_index[missed], truth.boxes_xyxy[missed]
            people = self._subjects(images, boxes) if tracks is None else tracks[missed]
            labels = [f"{int(height)} px" for height in heights[missed]]
            crops = self._crops(images, boxes, people, labels, with_detections=True)
            rows[KIND_NAMES.get(key(kind), key(kind))] = crops
        caption = f"{name}: the tallest missed targets, in red. Blue: the nearest detections."
        return sheet(f"worst_misses_{name}", caption, rows)

    def _crops(
        self,
        images: Ints,
        boxes: Floats,
        subjects: Ints,
        labels: list[str],
        with_detections: bool = False,
    ) -> list[Crop]:
        crops: dict[int, Crop] = {}  # by subject
        taken: Counter[int] = Counter()
        for at, box, subject, label in zip(images.tolist(), boxes, subjects, labels, strict=True):
            if len(crops) == PER_KIND:
                break
            if subject not in crops and taken[at] < PER_IMAGE and (picture := self._picture(at)):
                taken[at] += 1
                context = self._detections(at, box) if with_detections else self._annotations(at)
                content = cut(picture, box, [*context, (box[None], RED, 3)])
                crops[subject] = Crop(content, label, self._truth.images[at].file_name)
        return list(crops.values())

    def _picture(self, at: int) -> PIL.Image.Image | None:
        truth, image = self._truth, self._truth.images[at]
        if not self.has_image[at]:
            return None
        people = truth.boxes_xyxy[(truth.image_index == at) & (truth.roles == Role.PERSON)]
        try:
            picture = PIL.Image.fromarray(read_shown(truth.image_path(image)))
            check_size(truth, image, picture.size, people)
        except InputError as error:
            self.faults.append(str(error))
            self.has_image[at] = False
            if len(self.faults) >= _MAX_FAULTS:
                self.has_image[:] = False
            return None
        return picture

    def _annotations(self, at: int) -> list[Layer]:
        truth = self._truth
        here = (truth.image_index == at) & (truth.roles != Role.BACKGROUND)
        is_target = self._matches.targets[self._diagnosis.subset].is_target
        boxes = truth.boxes_xyxy
        return [(boxes[here & ~is_target], WHITE, 1), (boxes[here & is_target], GREEN, 2)]

    def _detections(self, at: int, box: Floats) -> list[Layer]:
        """The nearest two: in a crowd, all of them would hide the person."""
        accepted = slice(self._diagnosis.accepted)
        here = self._matches.boxes_xyxy[accepted][self._matches.image_index[accepted] == at]
        return [(here[np.argsort(iou(box[None], here)[0])[-2:]], BLUE, 2)]


def cut(picture: PIL.Image.Image, box: Floats, layers: list[Layer]) -> bytes:
    """A JPEG of `box` and its surroundings."""
    size = np.array(SIZE_WH)
    zoom = (size / (1.5 * (box[2:] - box[:2]).clip(8))).min()
    corner = (box[:2] + box[2:]) / 2 - size / zoom / 2
    # Shrunk first, because the transform does not smooth what it skips.
    step = max(1, min(int(1 / zoom), *picture.size))
    window = (np.concatenate([corner, corner + size / zoom]) / step).tolist()
    crop = picture.reduce(step).transform(
        SIZE_WH, PIL.Image.Transform.EXTENT, window, PIL.Image.Resampling.BICUBIC, fillcolor="#555"
    )
    draw = ImageDraw.Draw(crop)
    for boxes, colour, width in layers:
        for drawn in ((boxes - np.tile(corner, 2)) * zoom).clip(-10, size.max() + 10).tolist():
            draw.rectangle(drawn, outline=colour, width=width)
    return jpeg.encoded(crop, quality=88, subsampling=0)


@styled()
def sheet(name: str, caption: str, by_kind: dict[str, list[Crop]]) -> Figure | None:
    """A row of crops for each kind. The saved picture has their labels, and the caption."""
    if not (rows := {kind: crops for kind, crops in by_kind.items() if crops}):
        return None
    cell_in = (PAGE_IN - 0.3) / PER_KIND
    columns = max(_MIN_COLUMNS, *map(len, rows.values()))

    def label(crop: Crop) -> str:
        parts = (crop.label, crop.image_name)
        return "\n".join(wrapped(part, cell_in - 0.05, _LABEL_PT) for part in parts)

    labels_in = [max(text_height_in(label(c), _LABEL_PT) for c in row) for row in rows.values()]
    height_in = sum(labels_in) + len(rows) * (cell_in * SIZE_WH[1] / SIZE_WH[0] + 0.05)
    canvas = Canvas((0.3 + cell_in * columns, height_in))
    canvas.set_layout_engine("constrained", w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)
    grid = canvas.add_gridspec(len(rows), columns)
    for row, (kind, crops) in enumerate(rows.items()):
        for column, crop in enumerate(crops):
            axes = canvas.add_subplot(grid[row, column], frame_on=False)
            axes.imshow(PIL.Image.open(io.BytesIO(crop.jpeg)), interpolation="none")
            axes.set(xticks=[], yticks=[], ylabel=kind if column == 0 else "")
            axes.set_xlabel(label(crop), fontsize=_LABEL_PT, labelpad=2)
    note_above(canvas, caption)
    # The page shows the crops with labels of its own, so its caption needs no key to stand-ins.
    return replace(finished(canvas, name, caption, dpi=240), caption=caption, crops=rows)
