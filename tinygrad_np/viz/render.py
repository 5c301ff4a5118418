"""Turning DOT text into a picture, with the engine that pygraphviz bundles."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Self

import graphviz

from ..compat.extras import require
from ..ops.arguments import refuse

FilePath = str | os.PathLike[str]
FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}
# A page is at most 200 inches long in PDF, and at this resolution that also fits the 32,767 pixels of a bitmap.
_SETTINGS = {"png": {"size": "200,200", "dpi": "144"}, "pdf": {"size": "198,198"}}


def write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` whose `pipe`, `render`, `view` and display in Jupyter need no `dot` program."""

    def pipe(
        self,
        format: str | None = None,
        renderer: None = None,
        formatter: None = None,
        *,
        quiet: bool = False,
        engine: str | None = None,
        encoding: str | None = None,
    ) -> Any:
        """The picture as bytes, or as text if `encoding` is given."""
        refuse("pipe", renderer=renderer, formatter=formatter)
        graph, format = require("pygraphviz").AGraph(string=self.source), format or self.format
        for name, value in _SETTINGS.get(format, {}).items():
            graph.graph_attr[name] = graph.graph_attr.get(name) or value
        data = graph.draw(format=format, prog=engine or self.engine)
        return data.decode(encoding) if encoding else data

    def render(
        self,
        filename: FilePath | None = None,
        directory: FilePath | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: FilePath | None = None,
        engine: str | None = None,
        quiet: bool = False,
        quiet_view: bool = False,
    ) -> str:
        """As in the graphviz package: saves the DOT text and the picture beside it, and returns the picture's path."""
        if outfile is not None:
            format, filename = format or Path(outfile).suffix[1:].lower(), filename or Path(outfile).with_suffix(".gv")
        data = self.pipe(format, engine=engine)
        source = self.save(filename, directory=directory)
        picture = Path(outfile or f"{source}.{format or self.format}")
        write_file(picture, data)
        if cleanup:
            os.remove(source)
        if view or quiet_view:
            graphviz.view(picture, quiet=quiet_view)
        return str(picture)

    def write(self, path: FilePath) -> Self:
        """Writes the format that the extension names. If rendering fails, an existing file stays as it was."""
        path = Path(path)
        format = FORMATS.get(path.suffix.lower())
        if format is None:
            raise ValueError(f"can't tell a format from {str(path)!r}: end it in one of {', '.join(FORMATS)}")
        write_file(path, self.source.encode() if format == "dot" else self.pipe(format))
        return self
