"""Pretrains a CNN, freezes it under a new head, and resumes the fine-tuning from a checkpoint."""

import copy
from collections import OrderedDict

import torch
import torch.nn as nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import WeightedRandomSampler
from torch.utils.data.dataloader import DataLoader

torch.manual_seed(0)
torch.cuda.manual_seed_all(0)
torch.backends.cudnn.deterministic = True
device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
y = torch.multinomial(torch.tensor([0.6, 0.3, 0.1]), 48, replacement=True)
x = torch.randn(48, 2, 6, 6) + y.view(-1, 1, 1, 1)
sampler = WeightedRandomSampler((1.0 / torch.bincount(y))[y], 32)
loader = DataLoader(list(zip(x, y)), batch_size=8, sampler=sampler)

body = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
model = nn.Sequential(OrderedDict(body=body, pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), fc=nn.Linear(4, 5)))
torch.save(model.state_dict(), "pretrained.pt")


def build():
    net = copy.deepcopy(model)
    net.load_state_dict(torch.load("pretrained.pt", map_location=device, weights_only=True))
    net.body[0].requires_grad_(False)
    net.fc = nn.Linear(net.fc.in_features, 3)
    groups = [{"params": net.body[1].parameters()}, {"params": net.fc.parameters(), "weight_decay": 1e-3}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True)
    return net.to(device), optimizer, OneCycleLR(optimizer, [0.05, 0.3], total_steps=16)


def epoch(net, optimizer, scheduler):
    total, correct = 0.0, 0
    for inputs, labels in loader:
        outputs = net(inputs.to(device, non_blocking=True))
        loss = nn.functional.cross_entropy(outputs, labels, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        total += loss.item() * inputs.size(0)
        correct += torch.sum(torch.max(outputs.data, 1)[1] == labels.data)
    print(total, correct, correct.double() / 32, scheduler.get_last_lr())


parts = build()
epoch(*parts)
torch.save({"parts": [part.state_dict() for part in parts], "rng": torch.get_rng_state()}, "checkpoint.pt")
epoch(*parts)
checkpoint, parts = torch.load("checkpoint.pt"), build()
for part, state in zip(parts, checkpoint["parts"]):
    part.load_state_dict(state)
torch.set_rng_state(checkpoint["rng"])
epoch(*parts)

_, pred = parts[0].eval()(x).topk(2, 1, True, True)
print(pred.t().eq(y.view(1, -1).expand_as(pred.t())).reshape(-1).float().sum(0, keepdim=True).mul_(100 / 48))
print(torch.bincount(y * 3 + pred[:, 0], minlength=9).reshape(3, 3), y.unique(return_counts=True))
print([(name, p.shape, p.requires_grad) for name, p in parts[0].named_parameters()])
