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
    visualization=dict(type="DetVisualizationHook"),  # it draws if `draw=True`
    progress=dict(type="ProgressHook"),
    runtime_info=dict(type="LossHook"),
    finite_loss=dict(type="FiniteLossHook"),
    precision=dict(type="PrecisionHook"),
    ignore_regions=dict(type="IgnoreRegionsHook"),
    validation=dict(type="ValidationHook"),
    provenance=dict(type="ProvenanceHook"),
)
visualizer = dict(
    type="DetLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")]
)
log_processor = dict(by_epoch=False, window_size=20)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
val_evaluator = dict(type="MissRateMetric")
test_evaluator = dict(type="MissRateMetric")
