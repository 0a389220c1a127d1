"""Finding the configs and the plans that ship with the package."""

from pathlib import Path

from widerperson.errors import InputError
from widerperson.files import StrPath

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the configs inside the package; a checkout holds them beside it.
CONFIG_DIR = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
PLAN_DIR = CONFIG_DIR / "plans"


def config_names() -> list[str]:
    """The names of the shipped configs, such as `widerperson/frcnn_vgg16`."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in CONFIG_DIR.glob("[!_]*/*.py"))


def config_path(name: StrPath) -> str:
    """Find a shipped config for a `_base_`, as in `config_path("custom/crowd_small")`."""
    path = CONFIG_DIR / f"{Path(name).as_posix().removeprefix('configs/').removesuffix('.py')}.py"
    if not path.is_file():
        raise InputError(
            f"{name}: no such config. The shipped ones are {', '.join(config_names())}. A "
            "detector from Hugging Face is named hf:NAME."
        )
    return str(path)


def plan_names() -> list[str]:
    return sorted(path.stem for path in PLAN_DIR.glob("*.yaml"))


def plan_path(name: StrPath) -> Path:
    if str(name) not in plan_names():
        raise InputError(f"{name}: no such plan. The shipped ones are {', '.join(plan_names())}.")
    return PLAN_DIR / f"{name}.yaml"
