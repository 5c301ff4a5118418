"""Tells two Gaussian blobs apart with a 2-4-3-2-1 net, and draws its loss and its decision boundary."""

import argparse
from pathlib import Path

import numpy as np

from tinygrad_np.mlp import Dense, Input, MultilayerPerceptron, plot_decision_boundary
from tinygrad_np.optim import Adam

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--out", type=Path, default=Path("out"), help="the folder for the pictures")
args = parser.parse_args()

rng = np.random.default_rng(0)
y = rng.choice([1, -1], 600)
X = rng.normal(y[:, None] * [1.5, 1.0], 1.0)
X_train, y_train, X_test, y_test = X[:400], y[:400], X[400:], y[400:]

mlp = MultilayerPerceptron([Input(2), *(Dense(units, activation="tanh") for units in (4, 3, 2, 1))], seed=0)
mlp.compile(optimizer=Adam(lr=0.01), metrics=["MeanSquareError", "Accuracy"])
mlp.summary()
mlp.fit(X_train, y_train, epochs=args.epochs, validation_data=(X_test, y_test))
print(f"test accuracy {np.mean(mlp.predict(X_test) == y_test):.1%}")

args.out.mkdir(parents=True, exist_ok=True)
mlp.plot_loss(args.out / "blobs_loss.png")
plot_decision_boundary(mlp, X, y, args.out / "blobs_boundary.png")
print(f"the pictures are in {args.out}")
