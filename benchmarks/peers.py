"""pytorch-ood's Mahalanobis detector, without the parts of that package that need torchvision."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def mahalanobis_detector() -> type:
    for package in ("pytorch_ood", "pytorch_ood.detector", "pytorch_ood.utils"):
        if package not in sys.modules:
            sys.modules[package] = module_from_spec(find_spec(package))  # registered, but not run
    vars(sys.modules["pytorch_ood.utils"]).update(vars(import_module("pytorch_ood.utils.utils")))
    return import_module("pytorch_ood.detector.mahalanobis").Mahalanobis
