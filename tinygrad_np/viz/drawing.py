"""Drawing the graph that made a tensor."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import graphviz

from ..engine import nodes_below
from ..nn import Module
from .calls import tensors_in
from .render import Drawing


def make_dot(outputs: Any, params: Any = None) -> Drawing:
    """The graph that made `outputs`."""
    named = params.named_parameters() if isinstance(params, Module) else dict(params or {}).items()
    names = {tensor: name for name, tensor in named}
    dot = Drawing(node_attr={"shape": "box"})
    for node in nodes_below([each._node or each for each in tensors_in(outputs)]):
        dot.node(str(id(node)), f"{node.op.name} {list(node.shape)}")
        for source in node.sources:
            if source in names:
                dot.node(str(id(source)), graphviz.escape(names[source]))
            dot.edge(str(id(source)), str(id(node)))
    return dot


def draw(outputs: Any, path: str | PathLike[str], params: Any = None) -> Drawing:
    """Writes `make_dot`'s drawing as SVG, PNG, PDF or DOT, by the extension of `path`."""
    dot = make_dot(outputs, params)
    dot.write(Path(path))
    return dot
