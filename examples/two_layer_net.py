"""A 784-10-10 sigmoid net: one gradient by finite differences and by backprop, and then training by backprop."""

import argparse
import copy
import time

import numpy as np

import tinygrad_np as tg
from tinygrad_np import nn, optim, train
from tinygrad_np.datasets import load_mnist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="with files in MNIST's format; by default Fashion-MNIST is downloaded")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()


@tg.no_grad()
def numerical_gradient(loss, parameter, h=1e-5):
    """Nudges each weight up and down: two forward passes a weight."""
    weights = parameter.numpy()
    slopes = np.empty_like(weights)
    for at, value in np.ndenumerate(weights):
        weights[at] = value + h
        above = loss().item()
        weights[at] = value - h
        slopes[at] = (above - loss().item()) / (2 * h)
        weights[at] = value
    return slopes


(x_train, y_train), test = load_mnist(args.folder, name="fashion-mnist")
tg.manual_seed(0)
model = nn.Sequential(nn.Linear(x_train.shape[1], 10), nn.Sigmoid(), nn.Linear(10, 10))

exact = copy.deepcopy(model).double()  # a difference of two close losses needs the digits
x, y = tg.tensor(x_train[:100]).double(), tg.tensor(y_train[:100])


def batch_loss():
    return nn.functional.cross_entropy(exact(x), y)


start = time.perf_counter()
numerical = [numerical_gradient(batch_loss, parameter) for parameter in exact.parameters()]
middle = time.perf_counter()
batch_loss().backward()
end = time.perf_counter()
gap = max(abs(slopes - parameter.grad.numpy()).max() for slopes, parameter in zip(numerical, exact.parameters()))
print(f"numerically {1e3 * (middle - start):.1f} ms, by backprop {1e3 * (end - middle):.1f} ms")
print(f"largest difference {gap:.1e}")

optimizer = optim.SGD(model.parameters(), lr=0.5)
train.fit(model, (x_train, y_train), "CrossEntropy", optimizer, epochs=args.epochs, batch_size=100)
print(f"test accuracy {train.evaluate(model, test, 'CrossEntropy', 'Accuracy')['accuracy']:.1%}")
