# docs/results.md describes these datasets.
title: Table V's improvements, on real crowds
config: widerperson/frcnn_vgg16
base: custom/frcnn_r18_crowds
train: crowds
test:
  Hall: {data_root: crowds, subsets: [reasonable, all]}
  Night: night
  INRIA: {data_root: inria, input_size: 448}  # the size of its photos
seeds: 3
rows:
  vanilla: ablation/col1_vanilla
  + new anchors: ablation/col2_anchors
  + finer feature map: ablation/col3_finer
  + RoI enhancing: ablation/col4_enhancing
  + ignore handling: ablation/col5_ignore
  + dynamic sampling: widerperson/frcnn_vgg16
