"""Trains an MLP on scikit-learn's digits, checks its gradients, and draws its loss curve and its graph."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import tinygrad_np as torch
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, viz
from tinygrad_np.utils.data import DataLoader, TensorDataset, random_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--out", type=Path, default=Path("out"))
args = parser.parse_args()

torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
train_set, test_set = random_split(TensorDataset(torch.tensor(pixels / 16).float(), torch.tensor(labels)), [0.8, 0.2])
loader = DataLoader(train_set, batch_size=64, shuffle=True)

model = nn.Sequential(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.epochs)


@torch.compile
def step(x, y):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


losses = []
for _ in (progress := trange(args.epochs, unit="epoch")):
    losses.append(sum(step(x, y).item() * len(x) for x, y in loader) / len(train_set))
    scheduler.step()
    progress.set_postfix(loss=f"{losses[-1]:.4f}")

x, y = next(iter(DataLoader(test_set, batch_size=len(test_set))))
model.eval()
with torch.no_grad():
    print(f"On {len(y)} held-out rows: accuracy {(model(x).argmax(1) == y).float().mean():.1%}")

args.out.mkdir(parents=True, exist_ok=True)
axes = Figure(layout="tight").subplots(subplot_kw={"xlabel": "epoch", "ylabel": "training loss", "yscale": "log"})
axes.plot(range(1, args.epochs + 1), losses)
axes.figure.savefig(args.out / "loss.png")
viz.draw(F.cross_entropy(model.train()(x), y), args.out / "graph.png", params=model)
print(f"Wrote {args.out / 'loss.png'} and {args.out / 'graph.png'}")

torch.autograd.gradcheck(model, x[:8], fast_mode=True)
print("Backprop agrees with numerical differentiation.")
