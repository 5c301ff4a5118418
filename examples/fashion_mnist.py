"""A plain training loop: a 784-256-128-10 MLP with BatchNorm and dropout, on a folder of MNIST-format files."""

import argparse

import tinygrad_np as torch
import tinygrad_np.nn.functional as F
from tinygrad_np import nn
from tinygrad_np.datasets import load_mnist
from tinygrad_np.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("root", help="the folder with the four IDX files")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

torch.manual_seed(0)
(x_train, y_train), (x_test, y_test) = (map(torch.from_numpy, part) for part in load_mnist(args.root))
loader = DataLoader(TensorDataset(x_train, y_train), batch_size=128, shuffle=True)


def hidden(inputs, outputs):
    return nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(0.2)


model = nn.Sequential(*hidden(x_train.shape[1], 256), *hidden(256, 128), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters())
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.epochs)

for epoch in range(1, args.epochs + 1):
    model.train()
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    scheduler.step()

    model.eval()
    with torch.no_grad():
        print(f"epoch {epoch}: test accuracy {(model(x_test).argmax(1) == y_test).float().mean():.1%}")
