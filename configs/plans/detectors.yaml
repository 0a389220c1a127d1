# docs/results.md describes these datasets.
title: Detectors across scenes
train: crowds
test:
  Hall: crowds
  Everyday: &everyday {data_root: everyday, boxes: visible}
  Night: night
  INRIA: inria
rows:
  Crowd detector: custom/crowd_small
  Crowd detector, also on everyday: {config: custom/crowd_small, train: [crowds, *everyday]}
  Improved Faster R-CNN: custom/frcnn_r18_crowds
  DETR, as it comes: hf:facebook/detr-resnet-50
