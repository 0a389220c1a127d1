_base_ = "col5_ignore.py"

train_dataloader = dict(dataset=dict(ignore_regions=False))
