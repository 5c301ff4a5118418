"""A variational autoencoder on random bars, written with torch.distributions."""

import torch
from torch import nn
from torch.distributions import Bernoulli, Independent, Normal, kl_divergence
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(1)
bars = F.one_hot(torch.randint(0, 4, (80,)), 4).float().repeat_interleave(4, dim=1)
data = torch.bernoulli(bars * 0.8 + 0.1)
train, test = random_split(TensorDataset(data), [0.8, 0.2], generator=torch.Generator().manual_seed(42))


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(16, 12), nn.SiLU(), nn.Linear(12, 4))
        self.decoder = nn.Sequential(nn.Linear(2, 16), nn.Unflatten(1, (4, 4)), nn.Flatten())

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=-1)
        posterior = Normal(mu, logvar.mul(0.5).exp_())
        return self.decoder(posterior.rsample()), posterior, logvar


model = VAE()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for epoch in range(4):
    for (x,) in DataLoader(train, batch_size=16, shuffle=True, pin_memory=False):
        logits, posterior, logvar = model(x)
        kl = kl_divergence(posterior, Normal(0.0, 1.0)).sum(-1)
        by_hand = -0.5 * torch.sum(1 + logvar - posterior.mean.pow(2) - logvar.exp(), dim=1)
        torch.testing.assert_close(kl, by_hand)
        loss = (kl - Independent(Bernoulli(logits=logits), 1).log_prob(x)).mean()
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: {loss:.4f} {kl.mean():.4f}")

with torch.inference_mode():
    x = torch.vstack([row for (row,) in test])
    logits, posterior, _ = model(x)
    print(F.binary_cross_entropy(logits.sigmoid(), x, reduction="sum"), posterior)
    print(torch.cov(posterior.mean.T), torch.linalg.svdvals(posterior.mean))
    print(model.decoder(torch.randn(2, 2)).sigmoid().bernoulli().int())
