"""ResNeXt-50 (32x4d) from torchvision: grouped convolutions."""

import torchvision

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(torchvision.models.resnext50_32x4d, image_size=224)
