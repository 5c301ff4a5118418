"""Functions of functions, as in `torch.func`. No op has a rule of its own for them.

`derivatives.py` builds all on the backward pass. `mapping.py` is `vmap`, under which tensors hold the stand-ins of
`batched.py`. `numpy_rules.py` batches NumPy's calls on those, and `runner.py` loops over the batch where that fails.
"""

from .derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from .mapping import vmap
from .modules import functional_call, stack_module_state

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "stack_module_state", "vjp",
    "vmap",
]  # fmt: skip
