title: "Fig. 10: the size of the training set"
note: The paper only plots its smaller sets, so these shares are our choice.
config: widerperson/frcnn_vgg16
train: widerperson
test:
  WiderPerson: {data_root: widerperson, benchmark: widerperson}
rows:
  1/16 of the images:
    config: quantity/sixteenth
    paper: &only_plotted {easy: null, medium: null, hard: null}
  1/8 of the images: {config: quantity/eighth, paper: *only_plotted}
  1/4 of the images: {config: quantity/quarter, paper: *only_plotted}
  1/2 of the images: {config: quantity/half, paper: *only_plotted}
  all the images:
    paper: {easy: 29.61, medium: 38.40, hard: 46.46}
