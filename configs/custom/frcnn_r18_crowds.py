# The small Faster R-CNN for crowds, and a base for Table V. It trains on collages of pasted crowds.
_base_ = "frcnn_r18_small.py"

input_size = (768, 448)  # for detecting; training zooms to the people
_base_.val_dataloader.dataset.pipeline[1].scale = input_size
_base_.test_dataloader.dataset.pipeline[1].scale = input_size

model = dict(roi_head=dict(shared_head=dict(width=256), bbox_head=dict(in_channels=256)))

train_dataloader = dict(batch_sampler=None)  # all collages have one shape
_base_.train_dataloader.dataset.pipeline[2:3] = [
    dict(type="PasteCrowds"),
    dict(type="RandomCollage", size=(320, 288), person_px=(36, 80, 320)),
]

train_cfg = dict(max_iters=400, images_per_pass=None)
optim_wrapper = dict(optimizer=dict(type="MuonAdamW", lr=0.001))
_base_.param_scheduler[0].end = 30
