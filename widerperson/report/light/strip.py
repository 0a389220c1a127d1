"""One person at falling light, with what the detector made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import PIL.Image

from widerperson.analysis.light.study import Study
from widerperson.data.boxes import Floats
from widerperson.data.images.reading import Pixels
from widerperson.evaluation.overlap import iou
from widerperson.report.crops import GREEN, PER_KIND, WHITE, Layer, cut, sheet
from widerperson.report.light.tables import spell_electrons
from widerperson.report.page import Crop, Figure

STEPS = PER_KIND


@dataclass(frozen=True)
class Still:
    label: str
    verdict: str
    as_recorded: bytes
    brightened: bytes

    @classmethod
    def of(
        cls, electrons: float, recorded: Pixels, brightened: Pixels, box: Floats, found: Floats
    ) -> "Still":
        scores = found[iou(box[None], found[:, :4])[0] >= 0.5, 4]
        layers: list[Layer] = [(box[None], WHITE, 1), (found[:, :4], GREEN, 2)]
        seen, lit = (cut(PIL.Image.fromarray(rgb), box, layers) for rgb in (recorded, brightened))
        verdict = f"score {scores.max():.2f}" if len(scores) else "missed"
        return cls(f"{spell_electrons(electrons)} e", verdict, seen, lit)


def strip_figure(stills: Mapping[str, Sequence[Still]], name: str, study: Study) -> Figure | None:
    """`stills` is by gain mode. A row that is too dark to see is shown brightened too."""
    rows = {}
    for mode, row in stills.items():
        rows[f"{mode} gain"] = [Crop(s.as_recorded, s.label, s.verdict) for s in row]
        if mode == "fixed":
            rows["the same, brightened"] = [Crop(s.brightened, s.label, s.verdict) for s in row]
    caption = (
        f"A person of {name}, in white. Green: detections from a score of {study.min_score:g}. "
        f"{study.caveat}"
    )
    return sheet("one_person", caption.strip(), rows, with_labels=True)
