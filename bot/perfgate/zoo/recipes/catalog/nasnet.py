"""NASNet-A Large from timm: over a thousand small nodes."""

import timm

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(lambda: timm.create_model("nasnetalarge"), image_size=331)
