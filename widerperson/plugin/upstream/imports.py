"""Packages that mmdet imports, and that can fail deep inside."""

import importlib
import pickle
import time

from widerperson.errors import SetupError


def require_opencv() -> None:
    """mmcv-lite requires `opencv-python`, which links to libraries that slim systems lack."""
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


def import_yapf() -> None:
    """Its first import writes a cache, which a process that starts alongside may find half done."""
    try:
        importlib.import_module("yapf")
    except (EOFError, pickle.UnpicklingError):
        time.sleep(1)
        importlib.import_module("yapf")


def check_mmpretrain() -> None:
    try:
        importlib.import_module("mmpretrain.models")
    except ImportError:  # mmdet then does without it
        pass
    except Exception as error:
        raise SetupError(
            f"mmpretrain is installed and cannot be imported ({type(error).__name__}: {error}), "
            "which stops mmdet too. It clashes with current versions of transformers. Run `pip "
            "uninstall mmpretrain`: none of our models needs it."
        ) from None
