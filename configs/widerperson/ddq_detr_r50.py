# mmdet's DDQ DETR (Zhang et al., 2023) on ResNet-50 and the crowd detector's data.
_base_ = "../_base_/collages.py"

attention = dict(embed_dims=256, dropout=0)
feed_forward = dict(embed_dims=256, feedforward_channels=2048)
model = dict(
    type="DDQDETR",
    init_cfg=dict(type="ImageNet", weights="timm/resnet50.tv_in1k"),
    num_queries=900,  # WiderPerson has up to 660 people in an image
    with_box_refine=True,
    as_two_stage=True,
    backbone=dict(type="DilatedResNet", depth=50, stride=16, out_stages=(3, 4, 5)),
    neck=dict(
        type="ChannelMapper",
        in_channels=[512, 1024, 2048],
        out_channels=256,
        num_outs=4,
        kernel_size=1,
        norm_cfg=dict(type="GN", num_groups=32),
        act_cfg=None,
    ),
    positional_encoding=dict(num_feats=128, normalize=True, temperature=20),
    encoder=dict(num_layers=6, layer_cfg=dict(self_attn_cfg=attention, ffn_cfg=feed_forward)),
    decoder=dict(
        num_layers=6,
        return_intermediate=True,
        post_norm_cfg=None,
        layer_cfg=dict(
            self_attn_cfg=dict(attention, num_heads=8),
            cross_attn_cfg=attention,
            ffn_cfg=feed_forward,
        ),
    ),
    bbox_head=dict(
        type="DDQDETRHead",
        num_classes=1,
        sync_cls_avg_factor=True,
        loss_cls=dict(type="FocalLoss", use_sigmoid=True),
    ),
    dn_cfg=dict(box_noise_scale=1, group_cfg=dict(dynamic=True, num_dn_queries=100)),
    dqs_cfg=dict(type="nms", iou_threshold=0.8),
    train_cfg=dict(
        assigner=dict(
            type="HungarianAssigner",
            match_costs=[
                dict(type="FocalLossCost", weight=2),
                dict(type="BBoxL1Cost", weight=5, box_format="xywh"),
                dict(type="IoUCost", weight=2),
            ],
        )
    ),
    test_cfg=dict(max_per_img=1000),
)
del attention, feed_forward

train_cfg = dict(images_per_pass=2)
optim_wrapper = dict(
    optimizer=dict(lr=0.0002),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=0.1),
)

# Without its compiled op, deformable attention takes gigabytes for each image.
test_dataloader = dict(batch_size=1)
