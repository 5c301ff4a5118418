"""Turning DOT text into a picture, with the engine that pygraphviz bundles."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import graphviz

FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` whose `pipe`, `render` and display in Jupyter need no `dot` program."""

    def pipe(self, format: str | None = None, *, engine: str | None = None, encoding: str | None = None) -> Any:
        """The picture as bytes, or as text if `encoding` is given."""
        try:
            import pygraphviz
        except ImportError as error:
            raise ImportError(
                'Rendering a graph needs pygraphviz: pip install "tinygrad_np[viz]". '
                "Without it, .source and files that end in .dot still work."
            ) from error
        data = pygraphviz.AGraph(string=self.source).draw(format=format or self.format, prog=engine or self.engine)
        return data.decode(encoding) if encoding else data

    def write(self, path: Path) -> None:
        """Writes the format that the extension names. A failure leaves an existing file as it was."""
        format = FORMATS.get(path.suffix.lower())
        if format is None:
            raise ValueError(f"can't tell a format from {str(path)!r}: end it in one of {', '.join(FORMATS)}")
        data = self.source.encode() if format == "dot" else self.pipe(format)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
