"""pycocotools, cut down to an IoU of 0.5, one range of area and 1,000 detections.

python -m benchmarks.peers.coco_eval TRUTH.json DETECTIONS.json
"""

import sys

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

if __name__ == "__main__":
    truth = COCO(sys.argv[1])
    truth.dataset.setdefault("info", {})
    scoring = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
    scoring.params.iouThrs, scoring.params.maxDets = np.array([0.5]), [1000]
    scoring.params.areaRng, scoring.params.areaRngLbl = [[0, 1e10]], ["all"]
    scoring.evaluate()
    scoring.accumulate()
    print(scoring.eval["precision"].mean())
