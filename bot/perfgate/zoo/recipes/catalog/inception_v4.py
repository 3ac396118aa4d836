"""Inception-v4 from timm."""

import timm

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(lambda: timm.create_model("inception_v4"), image_size=299)
