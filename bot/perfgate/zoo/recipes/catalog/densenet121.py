"""DenseNet-121 from torchvision: concatenations, and batch norms that come before convolutions."""

import torchvision

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(torchvision.models.densenet121, image_size=224)
