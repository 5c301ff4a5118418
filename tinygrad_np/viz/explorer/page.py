"""The page that `explore` returns."""

from __future__ import annotations

import functools
import html
import json
import string
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Self

from ..._tensor import Tensor
from ..graph import Request, named_tensors, read_graph
from ..render import FilePath, write_file
from ..statistics import Statistics
from ..style import check_rankdir
from .outline import Item, Outline
from .pictures import picture, slots
from .recording import Saved, record_backward
from .story import Story, brief, in_full, label, number, shape_of

_FREED = (
    "backward() has freed, or a write has changed, what this graph saved, so some steps have no numbers. "
    "To see them all, call explore() before backward()."
)
_NOT_WATCHED = (
    "Values shown as ? were not kept, and leaves show their present values. "
    "To see them all, run the forward pass inside `with viz.watch():`."
)
_NO_GRAD = "There is no backward pass, since the result doesn't require grad."


class Explorer:
    """A recorded forward and backward pass. It shows as a page in Jupyter, and can be written as one or as slides."""

    def __init__(self, outputs: Any, known: dict[Tensor, tuple[str, str]], rankdir: str) -> None:
        check_rankdir(rankdir)
        named = named_tensors(outputs)
        if not named:
            raise TypeError(f"expected a tensor, or something that holds tensors, got {type(outputs).__name__}")
        tracked = list(dict.fromkeys(tensor for _, tensor in named if tensor.requires_grad))
        recording = record_backward([each for each in tracked if each.numel() == 1] or tracked)
        self._outline = Outline(*read_graph(named, Request(known, True, True, {})))
        self._story, self._rankdir = Story(self._outline, recording), rankdir
        unwatched = any(not isinstance(op.vertex.value, Statistics) for op in self._outline.ops)
        notices = {_FREED: not recording.is_complete, _NOT_WATCHED: unwatched, _NO_GRAD: not tracked}
        self.notices = [text for text, holds in notices.items() if holds]

    def __len__(self) -> int:
        """The number of steps."""
        return len(self._story.steps)

    def __repr__(self) -> str:
        return " ".join([f"<Explorer of {len(self):,} steps: .write('graph.html') saves the page>", *self.notices])

    @functools.cached_property
    def html(self) -> str:
        """The whole page."""
        page, style, script = (
            (resources.files(__package__) / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
        )
        data = json.dumps(self._data(), separators=(",", ":")).replace("<", "\\u003c")  # no name can end the script
        return string.Template(page).substitute(style=style, script=script, data=data)

    def _repr_html_(self) -> str:
        """In a frame, so that the notebook's styles, keys and other pages stay apart from it."""
        look = "width:100%;height:620px;border:1px solid #d0d5dd;border-radius:8px;box-sizing:border-box"
        source = html.escape(self.html)
        return f'<iframe title="Graph explorer" sandbox="allow-scripts" style="{look}" srcdoc="{source}"></iframe>'

    def write(self, path: FilePath) -> Self:
        """Writes the page."""
        path = Path(path)
        if not is_page(path):
            raise ValueError(f"the page needs a path that ends in .html, got {str(path)!r}; see write_steps()")
        write_file(path, self.html.encode())
        return self

    def write_steps(self, path: FilePath, steps: Iterable[int] | None = None) -> list[Path]:
        """Writes a picture of each step, or of `steps`: "step.png" gives step-00.png, step-01.png and so on."""
        path, every, paths = Path(path), range(len(self)), []
        chosen = every if steps is None else list(steps)
        if wrong := [at for at in chosen if not -len(self) <= at < len(self)]:
            raise IndexError(f"there is no step {wrong[0]}: the steps go from 0 to {every[-1]}")
        for at in map(every.__getitem__, chosen):
            item = self._story.steps[at].item
            paths.append(path.with_stem(f"{path.stem}-{at:0{max(len(str(every[-1])), 2)}}"))
            picture(item and item.parent or self._outline.root, self._rankdir, self._story, at).write(paths[-1])
        return paths

    def _data(self) -> dict[str, Any]:
        """What page.js reads. Like blocks share one picture, and like ops the text of their rule."""
        story, ids = self._story, {item: place for place, item in enumerate(self._outline.items)}
        sources: dict[str, int] = {}
        rules: dict[str, int] = {}
        pictures: list[str] = []
        items = [self._describe(item, ids) for item in ids]
        for group in self._outline.groups:
            dot = picture(group, self._rankdir)
            if dot.source not in sources:
                sources[dot.source], svg = len(pictures), dot.pipe("svg", encoding="utf-8")
                pictures.append(svg[svg.index("<svg") :])
            items[ids[group]] |= {
                "picture": sources[dot.source],
                "cards": [ids[card] for card in group.cards],
                "arrows": [[ids[source], ids[target]] for source, target in group.arrows],
            }
        steps = [
            vars(step)
            | {
                "item": step.item and ids[step.item],
                "sources": [ids[source] for source in step.sources],
                "flows": [
                    flow._asdict() | {"target": ids[flow.target], "rule": rules.setdefault(flow.rule, len(rules))}
                    for flow in step.flows
                ],
            }
            for step in story.steps
        ]
        return {"items": items, "steps": steps, "pictures": pictures, "rules": list(rules), "notices": self.notices}

    def _describe(self, item: Item, ids: dict[Item, int]) -> dict[str, Any]:
        story, vertex = self._story, item.vertex
        sums = story.grads.get(vertex, [])
        facts = [("kind", item.kind), ("module", item.layer), ("ops", f"{item.ops:,}" if item.parts else "")]
        if slots(item):
            facts += [("shape", f"{shape_of(vertex) or 'scalar'}, {vertex.dtype}"), ("value", in_full(vertex.value))]
        if sums and slots(item):
            grad = sums[-1][1]
            facts += [("gradient", in_full(grad)), ("max |grad|", number(grad.peak) if grad.size > 1 else "")]
        if not item.parts:
            facts += [("settings", vertex.detail)]
            facts += [(f"saved {name}", _saved_text(each)) for name, each in story.saved(vertex.node)]
        return {
            "label": label(item),
            "layer": item.layer,
            "parent": item.parent and ids[item.parent],
            "slots": len(slots(item)),
            "value": [story.known_from.get(vertex, 0), brief(vertex.value)],
            "grads": [[step, brief(grad)] for step, grad in sums],
            "facts": [fact for fact in facts if fact[1]],
        }


def _saved_text(saved: Saved) -> str:
    numbers = in_full(saved.numbers)
    return numbers if saved.numbers.elements is not None else f"{list(saved.shape)} with {numbers}"


def is_page(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".html", ".htm")


def page_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a drawing's options that `explore` takes. A page always has every op and all its numbers."""
    if others := options.keys() - {"rankdir", "show_values", "show_grads", "show_saved", "show_attrs", "every_op"}:
        raise NotImplementedError(f"an .html page has no option {min(others)}: its modules open and close on the page")
    return {"rankdir": options.get("rankdir", "LR")}
