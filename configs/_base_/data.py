benchmark = "widerperson"  # on another benchmark, `test` uses that one's input size and split
data_root = "data/WiderPerson"
input_size = None  # if set, the size that images are resized to fit

# The short edge becomes 800 px, unless the long edge would pass 1,400.
resize = dict(type="Resize", scale=(1400, 800), keep_ratio=True)

train_dataloader = dict(
    batch_size=2,
    num_workers=4,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=dict(
        type="PedestrianDataset",
        split="train",
        ignore_regions=True,
        also_train_on=[],
        fraction=1,
        pipeline=[
            dict(type="LoadUprightImage"),
            dict(type="LoadAnnotations"),
            resize,
            dict(type="RandomFlip", prob=0.5),
            dict(type="IgnoreTinyPeople", min_height_px=20),
            dict(type="PackDetInputs"),
        ],
    ),
)
val_dataloader = dict(
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="PedestrianDataset",
        split="val",
        test_mode=True,
        pipeline=[dict(type="LoadUprightImage"), resize, dict(type="PackDetInputs")],
    ),
)
test_dataloader = val_dataloader
del resize  # left here, it would look like a setting that one can change
