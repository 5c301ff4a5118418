"""Drawing the graph that made a tensor, or the graph of a model."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, TypedDict, Unpack

from .._tensor import Tensor
from ..autograd.models import arguments, isolated, tensors_in
from ..core import is_tensor
from ..core.differentiate import grad
from ..core.modes import enable_grad
from ..nn import Module, Parameter
from .as_written import list_parameters, merge_calls, shorten_names, shrink_reshapes
from .cancelled import mark_cancelled_biases
from .explorer import Explorer, is_page, page_options
from .failure import Failure, failure_in
from .graph import Edge, Request, Vertex, named_tensors, read_graph
from .picture import compose
from .render import Drawing
from .style import check_rankdir, to_dot
from .watching import name_of, watch, watching

Params = Module | Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None
Known = dict[Tensor, tuple[str, str]]


class Options(TypedDict, total=False):
    """What every drawing function takes."""

    show_values: bool  # default False
    show_grads: bool  # default False
    every_op: bool  # the ops inside the library's layers and functions, and those that only reshape; default False
    show_attrs: bool  # list in each op what it saved for backward; default False
    show_saved: bool  # draw the tensors that each op saved; default False
    max_attr_chars: int  # default 50
    depth: int | None  # modules this far below the model become single nodes; default None
    fold: bool  # draw a repeated block once, with a count; default True
    max_nodes: int | None  # past this, the middle is cut out; default 300
    rankdir: str  # "TB" (the default), "LR", "BT" or "RL"


def _known(params: Params) -> Known:
    """The name and the kind of each tensor in `params`."""
    if isinstance(params, Module):
        known = {buffer: (name, "constant") for name, buffer in params.named_buffers()}
        return known | {each: (name, "parameter") for name, each in params.named_parameters()}
    known = {}
    pairs: Any = params.items() if isinstance(params, Mapping) else params
    for pair in () if pairs is None else pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and is_tensor(pair[1])):
            raise TypeError("params must be a Module, or map names to tensors as dict(model.named_parameters()) does")
        name, tensor = pair
        known[tensor] = str(name), "parameter" if tensor.requires_grad or isinstance(tensor, Parameter) else "input"
    return known


def _known_inputs(example_input: Any, args: list[Any], kwargs: dict[str, Any]) -> Known:
    """Names for the tensors in a model's arguments, which are copies of those in `example_input`."""
    inputs, known = tensors_in([args, kwargs]), {}
    keywords = {each: name for name, each in kwargs.items() if is_tensor(each)}
    given = [name_of(each) for each in tensors_in(example_input)]
    for at, each in enumerate(inputs):
        name = keywords.get(each) or (given[at] if len(given) == len(inputs) else None)
        known[each] = name or ("input" if len(inputs) == 1 else f"input {at}"), "input"
    return known


def _drawing(
    outputs: Any,
    known: Known,
    leaf_grads: Mapping[Tensor, Tensor | None] | None,
    failure: Failure | None = None,
    /,
    *,
    show_values: bool = False,
    show_grads: bool = False,
    every_op: bool = False,
    show_attrs: bool = False,
    show_saved: bool = False,
    max_attr_chars: int = 50,
    depth: int | None = None,
    fold: bool = True,
    max_nodes: int | None = 300,
    rankdir: str = "TB",
) -> Drawing:
    check_rankdir(rankdir)
    if (depth is not None and depth < 0) or (max_nodes is not None and max_nodes < 3):
        raise ValueError(f"depth can't be negative nor max_nodes below 3, got {depth} and {max_nodes}")
    named = named_tensors(outputs)
    if not (named or failure):
        hint = "; to draw a model, use draw_model(model, example_input)" if isinstance(outputs, Module) else ""
        raise TypeError(f"expected a tensor, or something that holds tensors, got {type(outputs).__name__}{hint}")
    request = Request(known, show_values, show_grads, leaf_grads, max_attr_chars * show_attrs, show_saved)
    ops, ends = read_graph(named, request)
    if failure:
        edges = [Edge(end.edges[0].source, str(list(end.shape or ()))) for end in ends[: len(failure.tensors)]]
        message = textwrap.fill(failure.message, 50, max_lines=6)
        ends = [Vertex("error", failure.title, name=failure.name, detail=message, edges=edges)]
    if depth is not None and ops and not failure and not any(op.call for op in ops):
        raise ValueError("depth needs to know the modules: use draw_model(), or run inside `with viz.watch(model):`")
    every_op = every_op or show_attrs or show_saved
    mark_cancelled_biases(ops)
    ops = merge_calls(ops, ends, depth, every_op)
    ops = ops if every_op else shrink_reshapes(ops, ends)
    shorten_names(ops)
    list_parameters(ops)
    return to_dot(compose(ops, ends, fold, max_nodes), rankdir)


def make_dot(outputs: Any, params: Params = None, *torchviz: Any, **options: Unpack[Options]) -> Drawing:
    """The graph that made `outputs` (a tensor, or any container or object that holds some), as a `graphviz.Digraph`.

    `params` names tensors. Module boxes and the numbers of intermediate results need a forward pass under `watch`.
    As in torchviz, `show_attrs`, `show_saved` and `max_attr_chars` may follow by position.
    """
    options.update(dict(zip(("show_attrs", "show_saved", "max_attr_chars"), torchviz)))  # type: ignore[typeddict-item]
    return _drawing(outputs, _known(params), None, **options)


def draw(outputs: Any, path: str | PathLike[str], params: Params = None, **options: Unpack[Options]) -> Drawing | Any:
    """Writes `make_dot`'s drawing as SVG, PNG, PDF or DOT, or `explore`'s page as HTML, and returns it."""
    if is_page(path):
        return Explorer(outputs, _known(params), **page_options(options)).write(path)
    return make_dot(outputs, params, **options).write(path)


def draw_model(
    model: Module,
    example_input: Any,
    path: str | PathLike[str] | None = None,
    *,
    loss: Callable[[Any], Tensor] | None = None,
    **options: Unpack[Options],
) -> Drawing | Any:
    """Runs `model` once in its present mode and draws that, with a box for each module. The model is left as it was.

    A tuple is taken as several arguments and a dict as keyword arguments. `loss` is applied to the model's output and
    drawn too; `show_grads` shows its gradients, without touching any `.grad`. If the forward pass raises, the graph up
    to there is drawn first.
    """
    if not isinstance(model, Module):
        raise TypeError(f"draw_model() expects a Module, got {type(model).__name__}; to draw a tensor, use draw()")
    if path is not None and is_page(path):
        return explore(model, example_input, loss=loss, **page_options(options)).write(path)
    args, kwargs = arguments(example_input, model)
    with isolated(model), enable_grad():
        known = _known(model) | _known_inputs(example_input, args, kwargs)
        numbers = options.get("show_values", False) or options.get("show_grads", False)
        with watching(model, numbers) as latest:
            try:
                output = model(*args, **kwargs)
                output = output if loss is None else loss(output)
            except Exception as error:
                failure = failure_in(error, model)
                so_far = [failure.tensors, latest.result if failure.is_users else None]
                _show_failure(error, _drawing(so_far, known, {}, failure, **options), path)
                raise
        leaf_grads = _gradients(output, list(known)) if options.get("show_grads") else None
        dot = _drawing(output if loss is None else {"loss": output}, known, leaf_grads, **options)
    return dot if path is None else dot.write(path)


def explore(
    outputs: Any, params: Any = None, *, loss: Callable[[Any], Tensor] | None = None, rankdir: str = "LR"
) -> Explorer:
    """A page that steps through the forward and the backward pass. No `.grad` changes, and the graph isn't freed.

    `explore(outputs, params)` takes what `draw` does; run the forward pass under `watch` to have every value.
    `explore(model, example_input, loss=...)` takes what `draw_model` does, and leaves the model as it was.
    """
    if not isinstance(outputs, Module):
        if loss is not None:
            raise TypeError("loss= goes with a model, as in explore(model, example_input, loss=...)")
        return Explorer(outputs, _known(params), rankdir)
    if params is None:
        raise TypeError("to explore a model, pass an example input too: explore(model, example_input)")
    model, (args, kwargs) = outputs, arguments(params, outputs)
    with isolated(model), enable_grad():
        with watch(model):
            output = model(*args, **kwargs)
            output = output if loss is None else {"loss": loss(output)}
        return Explorer(output, _known(model) | _known_inputs(params, args, kwargs), rankdir)


def _show_failure(error: Exception, dot: Drawing, path: str | PathLike[str] | None) -> None:
    vars(error)["drawing"] = dot
    if path is not None:
        dot.write(path)
    elif "ipykernel" in sys.modules:
        sys.modules["IPython.display"].display(dot)
    error.add_note(f"The graph up to this call is drawn in {path or 'the attribute `drawing` of this error'}.")


def _gradients(loss: Any, tensors: list[Tensor]) -> dict[Tensor, Tensor | None]:
    if not is_tensor(loss) or loss.numel() != 1:
        raise ValueError("show_grads needs one number to differentiate: pass loss=, such as loss=lambda out: out.sum()")
    tracked = [each for each in tensors if each.requires_grad]
    if not (tracked and loss.requires_grad):
        return {}
    return dict(zip(tracked, grad(loss, tracked, retain_graph=True, allow_unused=True)))
