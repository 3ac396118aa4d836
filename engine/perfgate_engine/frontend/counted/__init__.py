"""Rules for operators that meet a count. Importing a module registers its rules.

A rule works at the capacity, most often through the operator's plain converter, and says what the
result's counts are. Where there is no rule, or it raises NotKnownYet, the host reads the counts and
the rest of the model is compiled for them.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
