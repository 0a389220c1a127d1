_base_ = "../widerperson/crowd_r50.py"

benchmark = "citypersons"
data_root = "data/CityPersons"
input_size = (2662, 1331)  # 1.3 times 2048 by 1024
_base_.val_dataloader.dataset.pipeline[1].scale = input_size
_base_.test_dataloader.dataset.pipeline[1].scale = input_size

train_cfg = dict(max_iters=12_000, val_interval=2000)
