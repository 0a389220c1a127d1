custom_imports = dict(imports=["widerperson.plugin"])
default_scope = "mmdet"
runner_type = "PedestrianRunner"

precision = "auto"  # mixed on a GPU or a CPU with bfloat16, and otherwise full
randomness = dict(seed=0)
load_from = None
resume = False

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=2000, max_keep_ckpts=2),
    progress=dict(type="ProgressHook"),
    finite_loss=dict(type="FiniteLossHook"),
)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
log_processor = dict(by_epoch=False, window_size=20)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
val_evaluator = dict(type="MissRateMetric")
test_evaluator = dict(type="MissRateMetric")
