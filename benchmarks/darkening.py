"""The time and peak memory of `rawlight darken` on a generated frame of 24 megapixels.

Usage, on Linux: python benchmarks/darkening.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAKE_FRAME = """
import sys, numpy as np, rawlight
light = np.random.default_rng(0).integers(512, 12_000, (4000, 6000), dtype=np.uint16)
rawlight.write(rawlight.Frame(light, ("RG", "GB"), black_dn=512, white_dn=16383), sys.argv[1])
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "frame.dng")
        # In a process of its own, because a child's peak starts from its parent's.
        subprocess.run([sys.executable, "-c", MAKE_FRAME, source], check=True)
        for name in ("dark.dng", "dark.png", "dark.npy"):
            command = [sys.executable, "-m", "rawlight", "darken", str(source), f"{folder}/{name}"]
            command += ["--factor", "0.01", "--gain", "0.5", "--read-noise", "2"]
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"Writing {name} failed.")
            seconds, megabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6
            print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
