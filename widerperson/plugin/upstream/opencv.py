"""mmcv-lite requires `opencv-python`, which links to desktop libraries that slim systems lack."""

import importlib

from widerperson.errors import SetupError


def require() -> None:
    try:
        importlib.import_module("cv2")
    except ImportError as error:
        if "cannot open shared object" in str(error):
            fix = (
                "Run `apt-get install libgl1 libglib2.0-0` (Fedora: `dnf install mesa-libGL "
                "glib2`). Without root, run `pip uninstall opencv-python` and then "
                "`pip install opencv-python-headless`."
            )
        else:
            fix = "Run `pip install --force-reinstall opencv-python`."
        raise SetupError(f"OpenCV cannot be imported: {error}. {fix}") from None
