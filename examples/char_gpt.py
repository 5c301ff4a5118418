"""Trains a small GPT to predict the next character of a text, and then lets it write.

python examples/char_gpt.py TEXT_FILE
"""

import argparse
from pathlib import Path

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.nn import functional as F

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", type=Path)
parser.add_argument("--encoding", default="utf-8-sig")
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--context", type=int, default=64, help="how many characters the model sees")
parser.add_argument("--width", type=int, default=128, help="a multiple of 4")
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--write", type=int, default=500, help="how many characters to generate")
args = parser.parse_args()

try:
    text = args.file.read_text(args.encoding)
except (OSError, UnicodeError) as error:
    parser.error(f"can't read {args.file} as {args.encoding}: {error}")
if len(text) // 10 <= args.context:
    parser.error(f"{args.file} has {len(text)} characters; a context of {args.context} needs {10 * args.context + 10}")
alphabet = sorted(set(text))
numbers = {character: number for number, character in enumerate(alphabet)}
tokens = tg.tensor([numbers[character] for character in text])
training, held_out = tokens[: -(len(text) // 10)], tokens[-(len(text) // 10) :]


class Block(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, characters, context, width, layers):
        super().__init__()
        self.token, self.position = nn.Embedding(characters, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, tokens):
        return self.head(self.blocks(self.token(tokens) + self.position(tg.arange(tokens.shape[1]))))


def loss_on(tokens, batch):
    excerpts = tokens[tg.randint(len(tokens) - args.context, (batch, 1)) + tg.arange(args.context + 1)]
    return F.cross_entropy(model(excerpts[:, :-1]).flatten(0, 1), excerpts[:, 1:].flatten())


tg.manual_seed(0)
model = GPT(len(alphabet), args.context, args.width, args.layers)
optimizer = tg.optim.AdamW(model.parameters(), lr=2e-3)
schedule = tg.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

for step in range(1, args.steps + 1):
    optimizer.zero_grad()
    loss = loss_on(training, 12)
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 100 == 0 or step == args.steps:
        with tg.no_grad():
            print(f"step {step}: loss {loss:.3f}, held out {loss_on(held_out, 48):.3f}")

written = tokens[:1].tolist()
with tg.no_grad():
    for _ in range(args.write):
        scores = model(tg.tensor([written[-args.context :]]))[0, -1]
        written.append(tg.multinomial(scores.softmax(0), 1).item())
print("".join(alphabet[number] for number in written))
