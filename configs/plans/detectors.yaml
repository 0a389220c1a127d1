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
  Crowd detector, on both: {config: custom/crowd_small, train: &both [crowds, *everyday]}
  Crowd detector with DINOv2, on both: {config: custom/crowd_dinov2, train: *both}
  Improved Faster R-CNN: custom/frcnn_r18_crowds
  DETR, as it comes: hf:facebook/detr-resnet-50
  DETR, fine-tuned on both: {config: "hf:facebook/detr-resnet-50", train: *both}
