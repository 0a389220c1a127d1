"""Images' sizes where the annotations may not state them."""

from collections.abc import Iterable, Mapping

from widerperson.data import images
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import Size
from widerperson.data.detections import Detections
from widerperson.data.names import locate
from widerperson.errors import InputError


def known_sizes_wh(truth: Annotations, positions: Iterable[int]) -> dict[int, Size]:
    """From the annotations, or else the files' headers. An image with neither is left out."""

    def size(at: int) -> Size | None:
        image = truth.images[at]
        if image.size_wh and min(image.size_wh) > 0:
            return image.size_wh
        path = truth.image_path(image)
        return images.stated_size_wh(path) if images.image_exists(path) else None

    return {at: found for at in positions if (found := size(at))}


def detected_sizes_wh(truth: Annotations, detections: Detections) -> Mapping[int, Size]:
    """By position in `truth`. Every image that has a detection is there, or this refuses."""
    positions = locate(detections.image_ids, truth, detections.source)
    sizes = {
        at: detections.sizes_wh[name]
        for name, at in zip(detections.image_ids, positions, strict=True)
        if name in detections.sizes_wh
    }
    for at, (width, height) in sizes.items():
        image = truth.images[at]
        if image.size_wh and min(image.size_wh) > 0 and image.size_wh != (width, height):
            raise InputError(
                f"{detections.source}: says that {image.file_name} is {width}x{height}, but "
                f"{truth.source} says {image.size_wh[0]}x{image.size_wh[1]}. Boxes must be in "
                "pixels of the original image."
            )
    sizes |= known_sizes_wh(truth, (at for at in range(len(truth.images)) if at not in sizes))
    if unknown := set(detections.index_into(positions).tolist()) - sizes.keys():
        raise InputError(
            f"{detections.source}: CrowdHuman's rules clip boxes to the image, and the size of "
            f"{truth.image_path(truth.images[min(unknown)])} is unknown. Give the images with "
            '--images, or detections as "dtboxes" with "width" and "height".'
        )
    return sizes
