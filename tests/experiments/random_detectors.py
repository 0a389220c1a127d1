"""Small detectors of transformers with random weights, saved as the hub would have them."""

import torch
import transformers

SQUARE = dict(size=dict(height=96, width=96))
FITTED = dict(size=dict(shortest_edge=128, longest_edge=256))
PADDED = dict(size=dict(max_height=96, max_width=96), pad_size=SQUARE["size"], do_pad=True)


def architecture(kind):
    stages = dict(out_indices=[2, 3, 4], depths=[1] * 4, hidden_sizes=[8] * 4, embedding_size=8)
    vit = dict(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, out_indices=[1, 2])
    if kind == "LwDetr":
        backbone = transformers.LwDetrViTConfig(**vit, window_block_indices=[0])
        return dict(backbone_config=backbone, projector_scale_factors=[1.0], group_detr=1)
    if kind == "RfDetr":
        return dict(backbone_config=transformers.RfDetrDinov2Config(**vit), group_detr=1)
    if kind == "Yolos":
        return dict(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    if kind in ("Detr", "ConditionalDetr", "DeformableDetr"):
        return dict(backbone_config=transformers.ResNetConfig(**stages), encoder_layers=1)
    return dict(
        backbone_config=transformers.RTDetrResNetConfig(**stages, layer_type="basic"),
        encoder_in_channels=[8] * 3,
    )


def random_model(folder, kind="RTDetr", labels=("car", "Person"), processing=SQUARE, **changes):
    settings = dict(decoder_layers=2, num_queries=30, id2label=dict(enumerate(labels))) | changes
    settings = getattr(transformers, f"{kind}Config")(**architecture(kind) | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(settings)
    for name, bias in model.named_parameters():  # so that it finds its second class
        if "class_embed" in name and name.endswith("bias"):
            bias.data = torch.tensor([-5.0, 0.0][-len(labels) :])
    for layer in model.modules():  # some start at a hundredth, which hides the image
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
    model.save_pretrained(folder)
    usual = "DeformableDetr" if kind == "LwDetr" else "RTDetr"
    processor = f"{kind if kind in ('Detr', 'RfDetr', 'Yolos') else usual}ImageProcessor"
    getattr(transformers, processor)(**processing).save_pretrained(folder)
    return f"hf:{folder}"
