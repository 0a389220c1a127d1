_base_ = "../widerperson/crowd_r50.py"

benchmark = "crowdhuman"
data_root = "data/CrowdHuman"

train_cfg = dict(max_iters=56_000, val_interval=8000)  # 60 passes over its 15,000 images
