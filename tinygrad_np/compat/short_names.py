"""What `import nn` and `import optim` give."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path


def resolve(name: str) -> None:
    """Makes `name` and its submodules the very modules of `tinygrad_np.<name>`, unless the user has code of that name.

    Python prefers an installed package to a folder that has no `__init__.py`, wherever that is on the path.
    """
    folders = [Path(entry, name).absolute() for entry in sys.path]
    if own := [str(each) for each in folders if any(each.rglob("*.py")) and not any(each.glob("__init__.py"))]:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = own
        sys.modules[name] = module_from_spec(spec)
        return
    for full_name, module in list(sys.modules.items()):
        if full_name.split(".")[:2] == ["tinygrad_np", name]:
            sys.modules[full_name.removeprefix("tinygrad_np.")] = module
