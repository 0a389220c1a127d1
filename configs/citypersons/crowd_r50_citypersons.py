_base_ = "../widerperson/crowd_r50.py"

benchmark = "citypersons"
data_root = "data/CityPersons"
input_size = (2662, 1331)  # 1.3 times 2048 by 1024

train_cfg = dict(max_iters=12_000, val_interval=2000)
