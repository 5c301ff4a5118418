import torch
from torch import nn
from torchinfo import summary

cnn = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 2))
summary(cnn, input_size=(2, 1, 8, 8), col_names=["input_size", "kernel_size", "num_params", "mult_adds", "trainable"])
summary(cnn)
summary(nn.Sequential(nn.Embedding(9, 4), nn.LSTM(4, 5)), (2, 3), dtypes=[torch.long], verbose=2)
summary(nn.TransformerEncoderLayer(8, 2, 16), input_data=torch.ones(3, 2, 8), device="cpu")
