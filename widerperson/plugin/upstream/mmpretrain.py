"""mmdet imports mmpretrain if it is installed, and that fails beside a current transformers."""

import importlib

from widerperson.errors import SetupError


def require_harmless() -> None:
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
