"""A page that steps through the forward and the backward pass.

`recording` runs the pass, `outline` sorts the graph into pictures, `story` words the steps, `pictures` has Graphviz
lay them out, and `page` puts it all into one file with page.html, page.css and page.js.
"""

from .page import Explorer, is_page, page_options

__all__ = ["Explorer", "is_page", "page_options"]
