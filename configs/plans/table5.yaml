title: "Table V: the improvements, step by step"
note: The paper's text swaps the gains of RoI enhancing and ignore handling; this is its table.
config: widerperson/frcnn_vgg16
train: widerperson
test:
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  vanilla:
    config: ablation/col1_vanilla
    paper: {easy: 43.01, medium: 48.97, hard: 55.62}
  + new anchors:
    config: ablation/col2_anchors
    paper: {easy: 39.62, medium: 46.28, hard: 53.26}
  + finer feature map:
    config: ablation/col3_finer
    paper: {easy: 35.12, medium: 42.67, hard: 50.17}
  + RoI enhancing:
    config: ablation/col4_enhancing
    paper: {easy: 31.45, medium: 39.71, hard: 47.51}
  + ignore handling:
    config: ablation/col5_ignore
    paper: {easy: 29.98, medium: 38.68, hard: 46.65}
  + dynamic sampling:
    paper: {easy: 29.61, medium: 38.40, hard: 46.46}
