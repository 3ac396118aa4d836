"""MobileNet-v2 from torchvision: depthwise convolutions."""

import torchvision

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(torchvision.models.mobilenet_v2, image_size=224)
