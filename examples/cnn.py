"""Trains a small convolutional net on Fashion-MNIST, or on MNIST.

python examples/cnn.py FOLDER_WITH_THE_FOUR_IDX_FILES
"""

import argparse

import tinygrad_np as tg
from tinygrad_np import nn
from tinygrad_np.datasets import load_mnist
from tinygrad_np.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", help="holds the four IDX files, gzipped or not")
parser.add_argument("--epochs", type=int, default=2)
args = parser.parse_args()

tg.manual_seed(0)
train_set, test_set = (TensorDataset(*map(tg.from_numpy, split)) for split in load_mnist(args.folder, flatten=False))
batches = DataLoader(train_set, batch_size=64, shuffle=True)


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())


model = nn.Sequential(
    block(1, 32), block(32, 64), nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
)
optimizer = tg.optim.AdamW(model.parameters())
schedule = tg.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=args.epochs * len(batches))

for epoch in range(1, args.epochs + 1):
    model.train()
    for images, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        schedule.step()

    model.eval()
    with tg.no_grad():
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in DataLoader(test_set, 100))
    print(f"epoch {epoch}: test accuracy {right / len(test_set):.2%}")
