"""A net of nine layers, in the style of Keras, on 128 principal components of Fashion-MNIST."""

import argparse
from pathlib import Path

from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score

from tinygrad_np.datasets import load_mnist
from tinygrad_np.mlp import Dense, Dropout, EarlyStopping, Input, MultilayerPerceptron
from tinygrad_np.optim import Adam
from tinygrad_np.optim.lr_scheduler import MultiStepLR

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="with files in MNIST's format; by default Fashion-MNIST is downloaded")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--out", type=Path, default=Path("out"), help="the folder for the model and its curves")
args = parser.parse_args()

(images, labels), (test_images, y_test) = load_mnist(args.folder, name="fashion-mnist")
held = len(images) // 12  # for validation, so that the test rows choose nothing
pca = PCA(128, random_state=0).fit(images[held:])
X, X_val, X_test = pca.transform(images[held:]), pca.transform(images[:held]), pca.transform(test_images)
y, y_val = labels[held:], labels[:held]

mlp = MultilayerPerceptron([Input(128)], seed=0)
for units, rate in (120, 0.25), (112, 0.2), (96, 0.15), (64, 0.1), (48, 0.05), (32, 0), (24, 0), (16, 0):
    mlp.add(Dense(units=units, activation="elu", init="kaiming_uniform"))
    if rate:
        mlp.add(Dropout(dropout_rate=rate))
mlp.add(Dense(units=10, activation="softmax"))

optimizer = Adam(lr=1e-3, weight_decay=1e-4)  # the loss is a mean over the batch, so the decay is small
scheduler = MultiStepLR(optimizer, milestones=[20, 40, 60, 80], gamma=0.8)
mlp.compile(optimizer=optimizer, metrics=["CrossEntropy", "Accuracy"], scheduler=scheduler)
stop = EarlyStopping(accuracy_score, patience=10, mode="max", restore_best_weights=True, start_from_epoch=20)
mlp.fit(X, y, args.epochs, batch_size=128, validation_data=(X_val, y_val), use_progress_bar=True, callbacks=[stop])
print(f"test accuracy {accuracy_score(y_test, mlp.predict(X_test)):.1%} after {mlp.training_time():.1f} s")

args.out.mkdir(parents=True, exist_ok=True)
mlp.plot_accuracy(args.out / "deep_mlp_accuracy.png")
mlp.save(args.out / "deep_mlp.pt")
