"""Classifiers, detectors, segmenters and a text reader, from timm, torchvision and transformers."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers as hf
from torchvision.models import detection, segmentation

from benchmarks.cliffs.networks import Built, built, logits, noise


def classifier(name: str, batch: int, size: int = 224) -> Callable[[], Built]:
    return lambda: built(lambda: timm.create_model(name), noise(batch, 3, size, size))


def swin() -> Built:
    name = "swin_tiny_patch4_window7_224"
    return built(lambda: timm.create_model(name, depths=(2, 2, 2, 2)), noise(32, 3, 224, 224))


def detr() -> Built:
    def create() -> Any:
        backbone = hf.ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
        config = hf.DetrConfig(backbone_config=backbone, encoder_layers=2, decoder_layers=2)
        return hf.DetrForObjectDetection(config)

    def call(network: Any, image: torch.Tensor) -> tuple[Any, ...]:
        found = network(image)
        return found.logits, found.pred_boxes

    return built(create, noise(2, 3, 800, 800), call)


def fcos() -> Built:
    """Up to the best 1,000 scores, which suppression would take."""

    def call(network: Any, image: torch.Tensor) -> tuple[Any, ...]:
        heads = network.head(list(network.backbone(image).values()))
        scores = (heads["cls_logits"].sigmoid() * heads["bbox_ctrness"].sigmoid()).sqrt()
        return scores.flatten(1).topk(1000).values, heads["bbox_regression"]

    return built(
        lambda: detection.fcos_resnet50_fpn(weights_backbone=None), noise(2, 3, 640, 640), call
    )


def ssdlite() -> Built:
    """Up to each class's best 300 scores."""

    def call(network: Any, image: torch.Tensor) -> tuple[Any, ...]:
        heads = network.head(list(network.backbone(image).values()))
        return heads["cls_logits"].softmax(-1).topk(300, dim=1).values, heads["bbox_regression"]

    create = detection.ssdlite320_mobilenet_v3_large
    return built(lambda: create(weights_backbone=None), noise(8, 3, 320, 320), call)


def deeplab() -> Built:
    module, inputs = _segmenter(segmentation.deeplabv3_resnet50, 2)
    # The means of whole images of noise barely differ. By their variance, this norm would magnify
    # any rounding of them.
    module.network.classifier[0].convs[-1][2].running_var.fill_(1)
    return module, inputs


def lraspp() -> Built:
    return _segmenter(segmentation.lraspp_mobilenet_v3_large, 8)


def _segmenter(create: Callable[..., Any], batch: int) -> Built:
    return built(
        lambda: create(weights_backbone=None),
        noise(batch, 3, 520, 520),
        lambda network, image: (network(image)["out"],),
    )


def segformer() -> Built:
    def create() -> Any:
        return hf.SegformerForSemanticSegmentation(hf.SegformerConfig(num_labels=150))

    return built(create, noise(8, 3, 512, 512), logits)


def depth_anything() -> Built:
    def create() -> Any:
        backbone = hf.Dinov2Config(
            image_size=518,
            hidden_size=384,
            num_attention_heads=6,
            num_hidden_layers=4,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
        )
        network = hf.DepthAnythingForDepthEstimation(
            hf.DepthAnythingConfig(backbone_config=backbone)
        )
        for part in (*network.neck.modules(), *network.head.modules()):
            if isinstance(part, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(part.weight, nonlinearity="linear")
        torch.nn.init.ones_(network.head.conv3.bias)  # Most depths then pass the last ReLU.
        return network

    return built(create, noise(4, 3, 518, 518), lambda network, x: (network(x).predicted_depth,))


def mgp_str() -> Built:
    config = hf.MgpstrConfig(num_hidden_layers=4)
    return built(
        lambda: hf.MgpstrForSceneTextRecognition(config),
        noise(16, 3, 32, 128),
        lambda network, image: tuple(network(image).logits),
    )
