"""Draws overview.png. Usage: python docs/figures/overview.py work_dirs/crowd_small/final.pth"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure

from widerperson.data.raw.sensor_images import SensorImage, as_camera
from widerperson.data.scenes import draw_scene
from widerperson.experiments import Detector
from widerperson.report.pictures import save_picture

detector = Detector(sys.argv[1])
scene = np.asarray(draw_scene(np.random.default_rng(7)).picture)
original = SensorImage.of_photo(scene, as_camera("generic"), "the scene")
pictures = {"In full light": scene}
for electrons in (30, 6):
    factor = electrons / original.electrons().item()
    dark = original.recorded(factor, original.sensor, seed=0)
    pictures[f"{electrons} electrons a pixel, brightened"] = dark.developed(1 / factor)

figure = Figure((12, 3.3), layout="constrained")
with tempfile.TemporaryDirectory() as scratch:
    photo, boxed = Path(scratch, "photo.png"), Path(scratch, "boxed.jpg")
    for axes, (title, rgb) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
        PIL.Image.fromarray(rgb).save(photo)
        save_picture(boxed, rgb, detector(photo), min_score=0.35)
        axes.imshow(PIL.Image.open(boxed))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(photo, dpi=100)
    PIL.Image.open(photo).convert("RGB").quantize(256).save(Path(__file__).with_suffix(".png"))
