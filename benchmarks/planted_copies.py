"""How many planted copies `curate` finds among real photos, and which photos it joins besides.

python benchmarks/planted_copies.py PHOTOS NEW_FOLDER
"""

import shutil
import sys
from pathlib import Path

import PIL.Image
from PIL import ImageEnhance, ImageOps

from widerperson.curation.photos import curate

if __name__ == "__main__":
    source, folder = map(Path, sys.argv[1:])
    (photos := folder / "photos").mkdir(parents=True)
    for file in source.iterdir():
        (own := photos / file.stem).mkdir()
        picture = PIL.Image.open(shutil.copyfile(file, own / f"original{file.suffix}")).convert(
            "RGB"
        )
        picture.reduce(2).save(own / "half.jpg")
        picture.save(own / "rough.jpg", quality=30)
        ImageEnhance.Brightness(picture).enhance(1.1).save(own / "bright.jpg")
        ImageOps.mirror(picture).save(own / "mirrored.jpg")
        picture.rotate(90, expand=True).save(own / "turned.jpg")
    manifest = curate(photos, folder)
    group_of = {Path(entry.file).with_suffix(""): entry.group for entry in manifest.entries}
    for kind in ("half", "rough", "bright", "mirrored", "turned"):
        groups = [
            (g, group_of[f.with_name("original")]) for f, g in group_of.items() if f.name == kind
        ]
        found = sum(own is not None and own == wanted for own, wanted in groups)
        print(f"{kind}: {found:,} of {len(groups):,}")
    for group in manifest.groups():
        if len(originals := {Path(entry.file).parent.name for entry in group}) > 1:
            print("Joined:", *sorted(originals))
