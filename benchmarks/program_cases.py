"""What `programs.py` times: whole programs, written as people write them."""

import numpy as np


def mlp(nn, *widths, activation="ReLU"):
    layers = [each for a, b in zip(widths, widths[1:]) for each in (nn.Linear(a, b), getattr(nn, activation)())]
    return nn.Sequential(*layers[:-1])


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def classifier(torch, nn, F):
    """A DataLoader, a scheduler, clipping, running accuracy and a validation pass."""
    x = torch.randn(6030, 100)
    y = x[:, :5].argmax(1)
    model = nn.Sequential(nn.Linear(100, 200), nn.BatchNorm1d(200), nn.GELU(), *mlp(nn, 200, 80, 5))
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 64, shuffle=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-4, total_steps=40 * len(loader))
    for _ in range(40):
        model.train()
        right = 0
        for inputs, labels in loader:
            optimizer.zero_grad()
            out = model(inputs)
            F.cross_entropy(out, labels, label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            right += (out.argmax(1) == labels).sum().item()
        model.eval()
        with torch.no_grad():
            loss = F.cross_entropy(model(x[:1000]), y[:1000]).item()
    return loss


def windows(torch, nn, F):
    """Batches cut from a long tensor in Python, for a small causal transformer."""
    text, embed, head = torch.randint(20, (500,)).repeat(20), nn.Embedding(20, 48), nn.Linear(48, 20)
    body = nn.TransformerEncoder(nn.TransformerEncoderLayer(48, 4, 128, 0.0, "gelu", batch_first=True), 2)
    optimizer = torch.optim.AdamW([*embed.parameters(), *body.parameters(), *head.parameters()], 3e-4)
    mask = nn.Transformer.generate_square_subsequent_mask(16)
    for _ in range(1000):
        starts = torch.randint(len(text) - 17, (32,))
        x, y = torch.stack([text[i : i + 16] for i in starts]), torch.stack([text[i + 1 : i + 17] for i in starts])
        loss = descend(optimizer, F.cross_entropy(head(body(embed(x), mask)).flatten(0, 1), y.flatten()))
    return loss


def rows(torch, nn, F):
    """A Dataset that builds each row with small tensor calls, and a loss weight that changes at every step."""
    table = np.random.default_rng(0).normal(size=(4000, 30))

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return len(table)

        def __getitem__(self, i):
            return (torch.tensor(table[i], dtype=torch.float32) - 0.1) / 2, torch.tensor(i % 2)

    encode, decode, steps = mlp(nn, 30, 128, 16), mlp(nn, 8, 128, 30), 0
    optimizer = torch.optim.Adam([*encode.parameters(), *decode.parameters()])
    for _ in range(30):
        for x, _ in torch.utils.data.DataLoader(Rows(), 32, shuffle=True):
            mean, log_var = encode(x).chunk(2, 1)
            steps += 1
            divergence = 0.5 * (mean.pow(2) + log_var.exp() - 1 - log_var).mean()
            out = decode(mean + torch.randn_like(mean) * (0.5 * log_var).exp())
            loss = descend(optimizer, F.mse_loss(out, x) + steps / 40000 * divergence)
    return loss


def ragged(torch, nn, F):
    """An LSTM on batches of many different lengths."""
    rnn, head, lengths = nn.LSTM(16, 64, batch_first=True), nn.Linear(64, 16), np.random.default_rng(0)
    optimizer = torch.optim.Adam([*rnn.parameters(), *head.parameters()])
    for _ in range(2000):
        x = torch.randn(32, int(lengths.integers(5, 45)), 16)
        loss = descend(optimizer, F.mse_loss(head(rnn(x)[0]), x + 0.3 * torch.randn_like(x)))
    return loss


def decoder(torch, nn, F):
    """A cell and attention, stepped in Python, one sequence at a time."""
    cell, score, head = nn.GRUCell(48, 48), nn.Linear(48, 48), nn.Linear(96, 12)
    optimizer = torch.optim.SGD([*cell.parameters(), *score.parameters(), *head.parameters()], 1e-4, 0.9)
    memory, targets = torch.randn(9, 48), torch.randint(12, (8, 1))
    for _ in range(2000):
        h, total = torch.zeros(1, 48), 0
        for target in targets:
            context = F.softmax(score(h) @ memory.T, dim=1) @ memory
            h = cell(context, h)
            total = total + F.cross_entropy(head(torch.cat([h, context], 1)), target)
        loss = descend(optimizer, total)
    return loss


def pinn(torch, nn, F):
    """Second derivatives with respect to the input, in the loss."""
    model, t = mlp(nn, 1, 40, 40, 40, 1, activation="Tanh"), torch.linspace(0, 3, 256)[:, None].requires_grad_()
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)
    for _ in range(2500):
        u = model(t)
        (du,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        (ddu,) = torch.autograd.grad(du.sum(), t, create_graph=True)
        loss = descend(optimizer, (ddu + 4 * u).square().mean() + (u[0, 0] - 1) ** 2)
    return loss


def policy(torch, nn, F):
    """One-row forward passes with sampling, and then an update on the episode."""
    model, world = mlp(nn, 6, 64, 64, 3, activation="Tanh"), np.random.default_rng(0)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(400):
        log_probs = []
        for _ in range(int(world.integers(20, 60))):
            choice = torch.distributions.Categorical(logits=model(torch.from_numpy(world.normal(size=6)).float()))
            action = choice.sample()
            log_probs.append(choice.log_prob(action) * (0.9 + 0.1 * (action.item() == 0)))
        loss = descend(optimizer, -torch.stack(log_probs).mean())
    return loss


def residual(torch, nn, F):
    """Convolutions with batch norm, 1x1 and depthwise ones among them."""
    x, y = torch.randn(640, 3, 16, 16), torch.randint(10, (640,))
    stem, head = nn.Conv2d(3, 32, 3, padding=1), nn.Linear(32, 10)
    kinds = [(3, 1), (3, 32), (1, 1)]
    blocks = nn.ModuleList(
        nn.Sequential(nn.Conv2d(32, 32, k, padding=k // 2, groups=g), nn.BatchNorm2d(32), nn.ReLU()) for k, g in kinds
    )
    optimizer = torch.optim.SGD([*stem.parameters(), *blocks.parameters(), *head.parameters()], 1e-3, 0.9)
    for _ in range(25):
        for inputs, labels in zip(x.split(32), y.split(32)):
            h = stem(inputs)
            for block in blocks:
                h = h + block(h)
            loss = descend(optimizer, F.cross_entropy(head(h.mean((2, 3))), labels))
    return loss


PROGRAMS = {each.__name__: each for each in (classifier, windows, rows, ragged, decoder, pinn, policy, residual)}
