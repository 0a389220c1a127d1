# Table V, fifth column. The sixth is the base; each earlier one turns off one more improvement.
_base_ = "../widerperson/frcnn_vgg16.py"

model = dict(dynamic_sampling=False)
