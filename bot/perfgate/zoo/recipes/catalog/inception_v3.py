"""Inception-v3 from torchvision: parallel branches with oblong windows."""

import torchvision

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(
    lambda: torchvision.models.inception_v3(aux_logits=False, init_weights=False), image_size=299
)
