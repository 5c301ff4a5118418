import html
import re

import tinygrad_np as tg
from tinygrad_np import nn

NUMBERS = {"show_values": True, "show_grads": True}


def leaf(*values):
    return tg.tensor(values[0] if len(values) == 1 else values, dtype=tg.float32, requires_grad=True)


def text(label):
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", label)).split())


def nodes(dot):
    """By id: the text and the attributes."""
    found = re.findall(r'^\t(n\d+) \[label=(?:<(.*)>|"") (.*)\]$', dot.source, re.M)
    return {id: (text(label), look) for id, label, look in found}


def labels(dot):
    return [label for label, _ in nodes(dot).values()]


def only(dot, start):
    (found,) = (node for node in nodes(dot).values() if node[0].startswith(start))
    return found


def arrows(dot):
    """The first word of each end, and the text on the arrow."""
    words = {id: label.partition(" ")[0] for id, (label, _) in nodes(dot).items()}
    found = re.findall(r"^\t(n\d+) -> (n\d+)(?: \[(?:label=<(.*)>)?(.*)\])?$", dot.source, re.M)
    return sorted(
        (*((words[b], words[a]) if "dir=back" in look else (words[a], words[b])), text(label))
        for a, b, label, look in found
    )


def net():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return x + self.fc(x).relu()
