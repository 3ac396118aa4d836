"""DPN-92 from timm: residual and dense paths side by side."""

import timm

from perfgate.zoo.recipes.torch_export import classifier_recipe

module, write = classifier_recipe(lambda: timm.create_model("dpn92"), image_size=224)
