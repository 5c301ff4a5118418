"""Predicts a year's progression of diabetes in 442 patients (Efron et al., 2004), from scikit-learn's copy."""

import argparse

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from tinygrad_np.mlp import Dense, Dropout, EarlyStopping, Input, MultilayerPerceptron

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=500)
args = parser.parse_args()

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), test_size=0.25, random_state=0)
scale, mean, std = StandardScaler().fit(X).transform, y.mean(), y.std()  # nets learn best on numbers near 0 and 1
X_train, X_val, y_train, y_val = train_test_split(scale(X), (y - mean) / std, test_size=0.2, random_state=0)

mlp = MultilayerPerceptron([Input(10), Dense(32, activation="elu"), Dropout(0.2), Dense(1)], seed=0)
mlp.compile(optimizer="Adam", loss="MeanSquareError")
stop = EarlyStopping("val_loss", patience=30, restore_best_weights=True)
history = mlp.fit(X_train, y_train, epochs=args.epochs, validation_data=(X_val, y_val), callbacks=[stop])

print(f"test R2 {r2_score(y_test, mlp.predict(scale(X_test)) * std + mean):.3f} after {history.epochs} epochs")
print(f"least squares gets {LinearRegression().fit(X, y).score(X_test, y_test):.3f}")
