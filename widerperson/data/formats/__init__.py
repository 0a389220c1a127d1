"""The file formats. Each module registers its own."""

from widerperson.data.formats import (
    aodraw,
    caltech,
    citypersons,
    coco,
    crowdhuman,
    cvat,
    label_studio,
    mot,
    voc,
    widerperson,
    yolo,
)
