"""A small Transformer and a GRU learn to reverse padded sequences, and then generate."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

torch.manual_seed(7)
torch.set_float32_matmul_precision("high")
PAD, BOS, VOCAB, WIDTH = 0, 1, 9, 8


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        angles = torch.arange(10).unsqueeze(1) * torch.exp(torch.arange(0, WIDTH, 2) * (-math.log(10000.0) / WIDTH))
        positions = torch.zeros(10, WIDTH)
        positions[:, 0::2], positions[:, 1::2] = torch.sin(angles), torch.cos(angles)
        self.register_buffer("positions", positions, persistent=False)
        self.embed = nn.Embedding(VOCAB, WIDTH, padding_idx=PAD)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.core = nn.Transformer(WIDTH, 2, 1, 1, 16, dropout=0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCAB)

    def forward(self, src: Tensor, tgt: torch.LongTensor) -> Tensor:
        source, target = (self.embed(t) + self.positions[: t.size(1)] for t in (src, tgt))
        lengths = (src != PAD).sum(1).cpu()
        _, summary = self.gru(pack_padded_sequence(source, lengths, batch_first=True, enforce_sorted=False))
        causal = torch.triu(torch.ones(tgt.size(1), tgt.size(1)), diagonal=1).bool()
        masks = {"src_key_padding_mask": src == PAD, "memory_key_padding_mask": src == PAD}
        return self.head(self.core(source, target + summary.transpose(0, 1), tgt_mask=causal, **masks))


model = Translator()
print(model, sum(p.nelement() for p in model.parameters()))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, eps=1e-5)
scaler = torch.amp.GradScaler(enabled=False)
for step in range(6):
    rows = [torch.randint(2, VOCAB, (n,)) for n in torch.randint(2, 6, (6,))]
    src = pad_sequence(rows, batch_first=True)
    tgt = pad_sequence([F.pad(row.flip(0), (1, 0), value=BOS) for row in rows], batch_first=True)
    with torch.autocast(device_type="cpu", dtype=torch.bfloat16, enabled=False):
        loss = F.cross_entropy(model(src, tgt[:, :-1]).view(-1, VOCAB), tgt[:, 1:].reshape(-1), ignore_index=PAD)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(step, loss)

out = src.new_full((6, 1), BOS)
for _ in range(4):
    logits = model(src, out)[:, -1].detach() / 0.8
    logits[logits < torch.topk(logits, 5).values[:, [-1]]] = -float("Inf")
    ordered, order = torch.sort(logits, descending=True, stable=True)
    drop = ordered.softmax(-1).cumsum(-1) > 0.9
    drop[..., 1:] = drop[..., :-1].clone()
    drop[..., 0] = 0
    logits = logits.masked_fill(drop.scatter(1, order, drop), -torch.inf)
    out = torch.cat((out, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
print(out)
