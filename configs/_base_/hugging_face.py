# Fine-tunes a detector of transformers on a CPU: `train hf:NAME` is this with NAME as its weights.
# Loading it gives each None of the input the value that the detector was trained with.
_base_ = "collages.py"

data_root = None

model = dict(
    type="HuggingFaceDetector",
    init_cfg=dict(type="HuggingFace", weights=None),
    num_classes=1,
    num_queries=None,
    data_preprocessor=dict(mean=None, std=None, pad_size_divisor=None),
    test_cfg=dict(score_thr=0.01),
)
find_unused_parameters = True  # such as those for denoising, in a batch with nobody in it

train_dataloader = dict(batch_size=8, num_workers=0)
_base_.train_dataloader.dataset.pipeline[2:4] = [
    dict(type="PasteCrowds"),
    dict(type="RandomCollage", size=None, person_px=(48, 128, 720)),  # DETR's stride is 32
]
val_dataloader = test_dataloader = dict(num_workers=0)
# Pillow smooths as it shrinks, as transformers' own processors do.
_base_.val_dataloader.dataset.pipeline[1].update(scale=None, keep_ratio=None, backend="pillow")
_base_.test_dataloader.dataset.pipeline[1].update(scale=None, keep_ratio=None, backend="pillow")

# A low rate and a large batch, so that it keeps what it knows.
train_cfg = dict(max_iters=400, val_interval=100_000)
optim_wrapper = dict(
    optimizer=dict(type="MuonAdamW", lr=0.00003, weight_decay=0.0001),
    paramwise_cfg=dict(
        custom_keys=dict(backbone=dict(lr_mult=0, muon=False)), bypass_duplicate=True
    ),
    clip_grad=dict(max_norm=0.1),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(checkpoint=dict(interval=100))
