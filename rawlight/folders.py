"""Finding the frames in a folder, and where their results go."""

import logging
from pathlib import Path

from rawlight import io
from rawlight.errors import InputError
from rawlight.paths import check_free, files_under

log = logging.getLogger(__name__)

# LibRaw goes by content. These only say which files of a folder to try.
RAW_SUFFIXES = (
    *(".3fr", ".ari", ".arw", ".bay", ".cap", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf"),
    *(".fff", ".gpr", ".iiq", ".k25", ".kdc", ".mdc", ".mef", ".mos", ".mrw", ".nef", ".nrw"),
    *(".orf", ".ori", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)


def frames_in(folder: Path) -> list[Path]:
    """The files at any depth that may be frames. The others are counted in a warning."""
    files = files_under(folder)
    frames = [file for file in files if file.suffix.lower() in (*RAW_SUFFIXES, *io.WRITERS)]
    if not frames:
        raise InputError(f"{folder}: holds no RAW files, 16-bit PNGs or TIFFs, or .npy files.")
    if others := sorted({file.suffix or file.name for file in set(files) - set(frames)}):
        log.warning(
            "%s: skipped %d other files (%s).",
            folder,
            len(files) - len(frames),
            " ".join(others[:8]),
        )
    return frames


def destinations(source: Path, dest: Path, suffix: str | None) -> dict[Path, Path]:
    """Where each input goes, after checking that none replaces an input or another output.

    In a folder, camera files become DNG and the others keep their format, unless `suffix` is given.
    """
    if not source.is_dir():
        if suffix and dest.suffix.lower() != suffix:
            raise InputError("--format is for a folder. One file's format follows its name.")
        outputs = {source: dest}
    elif dest.is_file() or source.resolve().is_relative_to(dest.resolve()):
        raise InputError(f"{dest}: must be a folder other than the input's, and not one round it.")
    elif dest.resolve().is_relative_to(source.resolve()) and any(dest.glob("[!.]*")):
        raise InputError(
            f"{dest}: lies in the input folder, so its files are inputs. Choose another."
        )
    else:
        outputs = {}
        for file in frames_in(source):
            own = file.suffix.lower() if file.suffix.lower() in io.WRITERS else ".dng"
            outputs[file] = dest / file.relative_to(source).with_suffix(suffix or own)
    first_input: dict[str, Path] = {}
    for file, output in outputs.items():
        io.check_suffix(output)
        check_free(output, True, file)
        if (twin := first_input.setdefault(str(output).lower(), file)) != file:
            raise InputError(f"{twin} and {file} would both become {output}. Rename one.")
    return outputs
