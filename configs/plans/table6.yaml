title: "Table VI: the three baselines"
note: The paper's GPU is a TITAN X (Maxwell).
train: widerperson
test:
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  RetinaNet, ResNet-50:
    config: widerperson/retinanet_r50
    paper: {easy: 31.47, medium: 40.45, hard: 48.32, FPS: 8.93}
  Faster R-CNN, VGG-16:
    config: widerperson/frcnn_vgg16
    paper: {easy: 29.61, medium: 38.40, hard: 46.46, FPS: 0.83}
  Faster R-CNN, ResNet-50:
    config: widerperson/frcnn_r50
    paper: {easy: 28.75, medium: 37.82, hard: 46.06, FPS: 0.77}
