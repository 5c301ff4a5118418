"""One table of sample inputs for every op, method, function and layer. Each file here adds its own `SAMPLES`.

for sample in SAMPLES:
    case = sample.build(lib, "float32")  # lib is tinygrad_np or torch
    outputs = tensors_in(case.function(*case.inputs))
"""

import importlib
import pkgutil
from collections import Counter

from .table import tensors_in


def _collect():
    seen = Counter()
    for file in pkgutil.iter_modules(__path__):
        for row in getattr(importlib.import_module(f"{__name__}.{file.name}"), "SAMPLES", ()):
            for sample in row:
                sample.id = f"{sample.name}-{seen[sample.name]}"
                seen[sample.name] += 1
                yield sample


SAMPLES = list(_collect())
DIFFERENTIABLE = [sample for sample in SAMPLES if sample.differentiable]
