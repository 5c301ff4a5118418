"""Matrix factorisation with a ranking loss and a hand-written optimizer."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.optimizer import Optimizer


class MyAdam(Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if len(state) == 0:
                    state.update(m=torch.zeros_like(p, memory_format=torch.preserve_format), v=p.new_zeros(p.shape))
                state["m"].lerp_(p.grad, 0.1)
                state["v"].mul_(0.99).addcmul_(p.grad, p.grad, value=0.01)
                p.addcdiv_(state["m"], state["v"].sqrt().add_(1e-4), value=-group["lr"])


torch.manual_seed(5)
rng = np.random.default_rng(5)
users, items = torch.LongTensor(rng.integers(0, 12, 90)), torch.from_numpy(rng.integers(0, 20, 90))
seen = torch.zeros(12, 20, dtype=torch.bool)
seen[users, items] = True
popularity = torch.zeros(20).index_add_(0, items, torch.ones(len(items)))
model = nn.ModuleDict({"user": nn.Embedding(12, 4), "item": nn.Embedding(20, 4), "bias": nn.Embedding(20, 1)})
model["bias"].weight.data.uniform_(-0.01, 0.01)
optimizer = MyAdam(model.parameters(), lr=0.05)


def score(u, i):
    return torch.einsum("bd,bd->b", model["user"](u), model["item"](i)) + model["bias"](i).squeeze()


for epoch in range(4):
    for batch in torch.randperm(90).split(32):
        negatives = torch.multinomial((popularity + 1).pow(0.75), len(batch), replacement=True)
        loss = -F.logsigmoid(score(users[batch], items[batch]) - score(users[batch], negatives)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(epoch, loss)

scores = torch.addmm(model["bias"].weight.T, model["user"].weight, model["item"].weight.t()).detach()
best = torch.topk(scores.masked_fill(seen, float("-inf")), k=3)
print(best)
print(torch.zeros_like(seen).scatter_(1, best.indices, True).sum(0).nonzero().flatten())
print(scores.argsort(dim=1, descending=True).argsort(dim=1)[seen].float().median(), scores.quantile(0.9))
vectors = model["item"].weight
print(F.cosine_similarity(vectors[:1], vectors).sort(descending=True)[1][:4], torch.cdist(vectors, vectors)[0, :3])
