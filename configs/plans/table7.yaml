title: "Table VII: trained on, and tested on, Caltech and WiderPerson"
note: It also cites RPN+BF 7.3, HyperLearner 5.5, OR-CNN 4.1 and Repulsion Loss 4.0.
test:
  Caltech: {data_root: caltech, benchmark: caltech}
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  Caltech, on Caltech:
    config: caltech/frcnn_vgg16_caltech
    train: caltech
    test: Caltech
    paper: {reasonable: 5.49}
  Caltech, on WiderPerson:
    config: caltech/frcnn_vgg16_caltech
    train: caltech
    test: WiderPerson
    paper: {easy: 82.79}
  WiderPerson, on Caltech:
    config: widerperson/frcnn_vgg16
    train: widerperson
    test: Caltech
    paper: {reasonable: 9.72}
  Both in turn, on Caltech:
    config: caltech/finetune_vgg16_caltech
    starts_from: WiderPerson, on Caltech
    train: caltech
    test: Caltech
    paper: {reasonable: 4.27}
