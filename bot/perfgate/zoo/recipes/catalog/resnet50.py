"""ResNet-50 from torchvision."""

import torchvision

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(torchvision.models.resnet50, image_size=224)
