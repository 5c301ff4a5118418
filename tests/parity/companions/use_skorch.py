import pickle

import torch
from skorch import NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import Checkpoint, EarlyStopping, GradientNormClipping, LRScheduler
from torch import nn

torch.manual_seed(0)
x = torch.randn(60, 3).numpy()
net = NeuralNetClassifier(
    nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3), nn.Softmax(-1)),
    optimizer=torch.optim.Adam,
    max_epochs=4,
    batch_size=16,
    iterator_train__shuffle=True,
    callbacks=[
        EarlyStopping(),
        GradientNormClipping(1),
        LRScheduler("StepLR", step_size=2),
        Checkpoint(load_best=True),
    ],
    verbose=0,
).fit(x, x.argmax(1))
print(net.history[:, ("train_loss", "valid_loss", "valid_acc")], net.predict(x), net.predict_proba(x[:2]))
print(pickle.loads(pickle.dumps(net)).score(x, x.argmax(1)))
print(NeuralNetRegressor(nn.Linear(3, 1), verbose=0).fit(x, x[:, :1]).predict(x[:3]))
