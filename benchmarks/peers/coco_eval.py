"""pycocotools or hotcoco, cut down to an IoU of 0.5, one range of area and 1,000 detections.

python -m benchmarks.peers.coco_eval pycocotools|hotcoco TRUTH.json DETECTIONS.json
"""

import sys
from importlib import import_module

if __name__ == "__main__":
    library, truth_file, detections_file = sys.argv[1:]
    modules = ["pycocotools.coco", "pycocotools.cocoeval"] if "py" in library else [library] * 2
    reading, evaluating = map(import_module, modules)
    truth = reading.COCO(truth_file)
    scoring = evaluating.COCOeval(truth, truth.loadRes(detections_file), "bbox")
    scoring.params.iouThrs, scoring.params.maxDets = [0.5], [1000]
    scoring.params.areaRng, scoring.params.areaRngLbl = [[0, 1e10]], ["all"]
    scoring.evaluate()
    scoring.accumulate()
    print(scoring.eval["precision"].mean())
