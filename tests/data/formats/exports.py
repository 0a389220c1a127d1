"""One small dataset, saved as each labelling tool exports it."""

import json

from tests.builders import photo, write

SIZE_WH = (300, 210)  # of which no box is a round fraction
LABELS = ("car", "person")
# By image: a label, and `x y width height`. 50 px is the edge of the subset `reasonable`.
BOXES = {
    "a": [("person", (10, 31, 20, 50)), ("person", (100, 20, 41, 100)), ("car", (150, 90, 90, 60))],
    "b": [("person", (200, 100, 12, 30)), ("person", (0, 0, 60, 210))],
    "c": [],
}
FOUND = {
    "a": [((10, 31, 20, 50), 0.9), ((150, 90, 90, 60), 0.8), ((101, 22, 41, 100), 0.4)],
    "b": [((200, 100, 12, 30), 0.7)],
    "c": [((50, 50, 30, 70), 0.6)],
}


def photos(folder, name="{}.jpg"):
    for stem in BOXES:
        photo(folder / name.format(stem), SIZE_WH)


def coco(file, images, file_name="{}.jpg"):
    photos(images)
    size = dict(width=SIZE_WH[0], height=SIZE_WH[1])
    listed = [
        dict(id=at, file_name=file_name.format(stem), **size) for at, stem in enumerate(BOXES)
    ]
    boxes = [
        dict(image_id=at, category_id=LABELS.index(label), bbox=xywh)
        for at, own in enumerate(BOXES.values())
        for label, xywh in own
    ]
    named = [dict(id=at, name=name) for at, name in enumerate(LABELS)]
    write(file, dict(categories=named, images=listed, annotations=boxes))


def yolo_row(number, xywh, *further):
    (x, y, w, h), (width, height) = xywh, SIZE_WH
    fractions = ((x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
    return " ".join(f"{value:g}" for value in (number, *fractions, *further)) + "\n"


def yolo(images, labels):
    photos(images)
    for stem, own in BOXES.items():
        if own:
            rows = (yolo_row(LABELS.index(label), xywh) for label, xywh in own)
            write(labels / f"{stem}.txt", "".join(rows))


def voc_object(label, xywh, inside=""):
    x, y, w, h = xywh
    corners = f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
    return f"<object><name>{label}</name>{inside}<bndbox>{corners}</bndbox></object>"


def voc(annotations, images):
    photos(images)
    size = "<size><width>{}</width><height>{}</height></size>".format(*SIZE_WH)
    for stem, own in BOXES.items():
        objects = "".join(voc_object(*each) for each in own)
        content = f"<annotation><filename>old.jpg</filename>{size}{objects}</annotation>"
        write(annotations / f"{stem}.xml", content)


def cvat_xml(root):
    photos(root / "images")
    images = [
        f'<image name="{stem}.jpg" width="{SIZE_WH[0]}" height="{SIZE_WH[1]}">'
        + "".join(
            f'<box label="{label}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'
            for label, (x, y, w, h) in own
        )
        + "</image>"
        for stem, own in BOXES.items()
    ]
    write(root / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")


def rectangle(label, xywh, **further):
    percent = [100 * value / side for value, side in zip(xywh, SIZE_WH * 2, strict=True)]
    value = dict(zip(("x", "y", "width", "height"), percent, strict=True), **further)
    size = dict(original_width=SIZE_WH[0], original_height=SIZE_WH[1])
    return dict(type="rectanglelabels", value=value | dict(rectanglelabels=[label]), **size)


def task(stem, *annotations):
    return dict(annotations=annotations, data=dict(image=f"/data/upload/3/0a1b2c3d-{stem}.jpg"))


def label_studio(root):
    photos(root / "images")
    tasks = [task(s, dict(result=[rectangle(*each) for each in own])) for s, own in BOXES.items()]
    write(root / "project-3-at-2027-01-02.json", json.dumps(tasks))


def mot_rows(boxes_by_frame):
    return "".join(
        f"{frame},{track},{x + 1},{y + 1},{w},{h},{further}\n"
        for frame, own in enumerate(boxes_by_frame, start=1)
        for track, ((x, y, w, h), further) in enumerate(own)
    )


def mot(sequence):
    for frame in range(1, len(BOXES) + 1):
        photo(sequence / "img1" / f"{frame:06d}.jpg", SIZE_WH)
    ends = dict(person="1,1,1", car="0,3,1")
    frames = [[(xywh, ends[label]) for label, xywh in own] for own in BOXES.values()]
    write(sequence / "gt" / "gt.txt", mot_rows(frames))
    write(sequence / "det" / "det.txt", mot_rows(FOUND.values()))
    write(sequence / "seqinfo.ini", "[Sequence]\nseqLength=3\nimWidth=300\nimHeight=210\n")


def _roboflow_yolo(root):
    yolo(root / "valid/images", root / "valid/labels")
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write(root / "data.yaml", f"{splits}nc: 2\nnames: ['car', 'person']\n")


def _ultralytics(root, val="images/val"):
    yolo(root / "images/val", root / "labels/val")
    write(root / "val.txt", "".join(f"data/images/val/{stem}.jpg\n" for stem in BOXES))
    write(root / "people.yaml", f"path: /content/people\nval: {val}\nnames:\n  0: car\n  1: person")


def _darknet(root):
    yolo(root / "obj_valid_data", root / "obj_valid_data")
    write(root / "obj.names", "car\nperson\n")
    write(root / "valid.txt", "".join(f"data/obj_valid_data/{stem}.jpg\n" for stem in BOXES))


def _label_studio_yolo(root):
    yolo(root / "images", root / "labels")
    write(root / "classes.txt", "car\nperson\n")
    write(root / "notes.json", dict(categories=[]))


def _voc_release(root):
    voc(root / "VOC2007/Annotations", root / "VOC2007/JPEGImages")
    photos(root / "VOC2007/SegmentationClass", "{}.png")
    write(root / "VOC2007/labelmap.txt", "# label:color_rgb\n")
    write(root / "VOC2007/ImageSets/Main/val.txt", "a\nb\nc\n")
    write(root / "VOC2007/ImageSets/Main/person_val.txt", "a  1\nb  1\nc -1\n")


EXPORTS = {
    "COCO 2017": lambda r: coco(r / "annotations/instances_val2017.json", r / "val2017"),
    "Roboflow's COCO": lambda r: coco(r / "valid/_annotations.coco.json", r / "valid"),
    "CVAT's COCO": lambda r: coco(
        r / "annotations/instances_Validation.json", r / "images/Validation"
    ),
    "CVAT's COCO of a task": lambda r: coco(r / "annotations/instances_default.json", r / "images"),
    "Label Studio's COCO": lambda r: coco(r / "result.json", r / "images", "..\\upload\\3\\{}.jpg"),
    "CVAT": cvat_xml,
    "Label Studio": label_studio,
    "Roboflow's YOLO": _roboflow_yolo,
    "Ultralytics": _ultralytics,
    "Ultralytics with a list": lambda root: _ultralytics(root, "[val.txt]"),
    "Darknet": _darknet,
    "Label Studio's YOLO": _label_studio_yolo,
    "Pascal VOC": _voc_release,
    "Pascal VOC with no lists": lambda root: voc(root / "Annotations", root / "day" / "street"),
    "Roboflow's VOC": lambda root: voc(root / "valid", root / "valid"),
}
