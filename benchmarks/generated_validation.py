"""`light validate` on generated RAW frames, whose dark ones come straight from the sensor model.

python benchmarks/generated_validation.py work_dirs/demo/final.pth FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from widerperson.cli import main
from widerperson.data.scenes.raw_frames import SENSOR_FILE, write_raw_scenes

DAYS, NIGHTS, PAIRS = 60, 90, 100

if __name__ == "__main__":
    checkpoint, root = sys.argv[1], Path(sys.argv[2])
    if not (root / SENSOR_FILE).exists():
        write_raw_scenes(root, "test", DAYS, NIGHTS, np.random.default_rng(7))
    sensor, out = str(root / SENSOR_FILE), str(root / "validation")
    main(
        [
            "light",
            "validate",
            checkpoint,
            str(root),
            "--sensor",
            sensor,
            "--limit",
            str(PAIRS),
            "--work-dir",
            out,
        ]
    )
