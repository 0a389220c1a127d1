title: "Section V-C: training on riders as pedestrians"
config: widerperson/frcnn_vgg16
train: widerperson
test:
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  riders ignored:
    paper: {easy: 29.61, medium: 38.40, hard: 46.46}
  riders as pedestrians:
    config: ablation/riders
    paper: {easy: 29.35, medium: 38.27, hard: 46.39}
