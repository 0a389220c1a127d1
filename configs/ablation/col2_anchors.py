_base_ = "col3_finer.py"

model = dict(backbone=dict(stride=16))
