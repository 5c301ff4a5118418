"""What `operations.py` times: Python expressions over the inputs that `inputs` makes, the same for each library."""

import numpy as np

# Rows and columns of a matrix; batch, channels and side of an image; batch, length and width of a sequence.
SIZES = {
    "tiny": ((4, 8), (2, 4, 8), (2, 4, 8)),
    "medium": ((128, 256), (16, 16, 16), (16, 32, 64)),
    "large": ((1024, 1024), (32, 32, 32), (32, 64, 128)),
}


def inputs(size):
    """Arrays and numbers by name. The float arrays are the ones that get gradients, apart from the targets."""
    (n, c), (batch, channels, side), sequence = SIZES[size]
    rng, k = np.random.default_rng(0), min(n, 256)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    square = normal(k, k)
    return {
        "n": n, "c": c, "channels": channels, "width": sequence[2],
        "x": normal(n, c), "y": normal(n, c), "w": normal(c, c), "v": normal(c), "flat": normal(n * c),
        "thin": normal(n * c // 4, 4), "cube": normal(4, n // 2, c // 2),
        "positive": 1.5 + rng.random((n, c), np.float32), "unit": 0.01 + 0.98 * rng.random((n, c), np.float32),
        "target": rng.random((n, c), np.float32), "spd": square @ square.T / k + np.eye(k, dtype=np.float32),
        "image": normal(batch, channels, side, side), "signal": normal(batch, channels, side * side),
        "sequence": normal(*sequence), "heads": normal(sequence[0], 4, sequence[1], sequence[2] // 4),
        "mask": rng.random((n, c)) < 0.5, "index": rng.integers(0, c, (n, c)), "rows": rng.integers(0, n, n),
        "labels": rng.integers(0, c, n), "columns": rng.integers(0, c, c), "order": rng.permutation(n),
        "edges": np.linspace(-2, 2, c, dtype=np.float32),
    }  # fmt: skip


def each(names, *patterns):
    return [pattern.replace("@@", name) for name in names.split() for pattern in patterns]


def listed(text):
    return [case.strip() for line in text.splitlines() for case in line.split(";") if case.strip()]


OPS = [
    *each("abs neg sign square exp expm1 sin cos tan atan sinh cosh tanh asinh sigmoid relu erf floor ceil round trunc "
          "isnan isinf isfinite logical_not nan_to_num clone double half long bool tril triu diag trace t ravel "
          "flatten squeeze unbind count_nonzero diff cov corrcoef nansum nanmean diagonal "
          "detach tolist numpy", "x.@@()"),
    *each("log log1p log2 log10 sqrt rsqrt reciprocal acosh", "positive.@@()"),
    *each("asin acos atanh logit bernoulli", "unit.@@()"),
    *each("add sub mul div maximum minimum atan2 logaddexp eq ne lt le gt ge logical_and logical_or logical_xor "
          "isclose allclose equal dist", "x.@@(y)"),
    *each("remainder fmod floor_divide", "x.@@(positive)"), *each("+ *", "x @@ 2.5", "x @@ v", "thin @@ thin[:, :1]"),
    *each("2 3 5", "x ** @@"), *each("& | ^", "mask @@ mask"),
    *each("sum mean var std amax amin max min argmax argmin prod median", "x.@@()", "x.@@(0)", "x.@@(1)", "thin.@@(1)"),
    *each("sum mean var amax", "thin.@@(0)", "cube.@@(1)", "cube.@@(-1)", "image.@@((0, 2, 3))", "image.@@(1)"),
    *each("softmax log_softmax logsumexp cumsum cumprod sort argsort", "x.@@(0)", "x.@@(1)", "thin.@@(1)"),
    *each("all any", "mask.@@()", "mask.@@(1)"), *each("nonzero argwhere sum float bitwise_not", "mask.@@()"),
    *each("zeros ones empty rand randn eye", "torch.@@(n, c)"),
    *each("zeros_like ones_like rand_like randn_like std_mean var_mean trapezoid", "torch.@@(x)"),
    *each("cat stack hstack vstack column_stack", "torch.@@([x, y])"),
    *each("inv det slogdet cholesky svd svdvals pinv norm vector_norm matrix_norm", "torch.linalg.@@(spd)"),
    *each("add_ sub_ mul_ copy_", "x.clone().@@(y)"),
    *each("zero_ relu_ uniform_ normal_ exponential_", "x.clone().@@()"),
    *listed("""
        positive ** 1.7; positive ** y; 2 ** x; x.lerp(y, 0.3); x.addcmul(y, y, value=2); x.addcdiv(y, positive)
        x.clamp(-1, 1); x.clamp(min=0); torch.where(mask, x, y); torch.where(mask, x, 0.0); x.masked_fill(mask, -1e9)
        x.norm(); x.norm(dim=1); x.norm(1); x.topk(3); x.topk(1); x.kthvalue(2); flat.sort(); x.quantile(0.3, 1)
        index.unique(); index.flatten().bincount(); torch.isin(index, labels); torch.bucketize(x, edges)
        x @ w; x @ v; x.T @ y; flat.dot(flat); v.outer(v); cube @ cube.mT; torch.addmm(v, x, w); torch.cdist(x, y)
        torch.einsum('ij,kj->ik', x, y); torch.einsum('ij,ij->i', x, y); torch.einsum('bhid,bhjd->bhij', heads, heads)
        x @ w.T; torch.linalg.solve(spd, spd); torch.linalg.lstsq(spd, spd).solution
        x.view(-1); x.reshape(c, n); x.unsqueeze(0); x.transpose(0, 1); x.permute(1, 0); x.T.contiguous()
        x.movedim(0, 1); x.unflatten(1, (2, -1)); x.repeat(2, 1); x.tile(2); x.flip(0); x.flip(1); x.roll(1, 1)
        x.repeat_interleave(2, 1); flat.unfold(0, 4, 2); torch.meshgrid(v, v, indexing='ij'); v.diag_embed()
        torch.cat([x, y], 1); torch.stack([x, y], -1); x.split(2); x.chunk(4, 1); x.narrow(1, 1, 2); x.select(1, 1)
        v.expand(n, c); torch.broadcast_tensors(x, v); torch.atleast_2d(v); torch.searchsorted(edges, x); spd.logdet()
        torch.baddbmm(v[: n // 2], cube, cube.mT); x.mm(w); x.mv(v); cube.bmm(cube.mT); torch.randint_like(x, 10)
        x.clone().scatter_(1, index, 1.0); x.clone().index_add_(0, rows, y); x.clone().bernoulli_(0.5)
        x[1]; x[1, 2]; x[1:3]; x[:, 1]; x[:, None]; x[rows]; x[:, columns]; x[mask]; x[order, labels]; v[index]
        x.gather(1, index); x.gather(1, labels[:, None]); x.index_select(0, rows); x.masked_select(mask)
        x.scatter(1, index, 1.0); x.scatter_add(1, index, y); x.index_add(0, rows, y); x.index_copy(0, order, y)
        x.index_fill(0, rows, 1.0); x.take_along_dim(index, 1); x.clone().fill_(1); x.clone().add_(y, alpha=2)
        x.clone().addcmul_(y, y); x.clone().clamp_(-1, 1); x.clone().masked_fill_(mask, 0); x.clone().fill_diagonal_(0)
        assign(x, 1, v); assign(x, mask, 0.0); assign(x, order, y); x[1, 2].item()
        torch.full((n, c), 2.0); torch.arange(n * c); torch.linspace(0, 1, n * c); torch.logspace(0, 1, n * c)
        torch.randint(10, (n, c)); torch.randperm(n * c); torch.normal(x, positive); unit.multinomial(1)
        unit.multinomial(4, True); torch.tensor(numbers); torch.from_numpy(array)
        D.Normal(x, positive).log_prob(y); D.Normal(x, positive).rsample(); D.Categorical(logits=x).sample()
        D.Categorical(logits=x).log_prob(labels); D.Categorical(logits=x).entropy(); D.Bernoulli(unit).sample()
        F.one_hot(labels, c); F.normalize(x); F.cosine_similarity(x, y); F.pad(image, (1, 1, 1, 1))
        F.interpolate(image, scale_factor=2); F.interpolate(image, scale_factor=2, mode='bilinear')
        F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
    """),
]  # fmt: skip

# "module | arguments": the module is built once, outside the timing.
LAYERS = [
    *each("Tanh Tanhshrink Hardtanh Sigmoid LogSigmoid Hardsigmoid ReLU ReLU6 LeakyReLU PReLU ELU CELU SELU GELU Mish "
          "SiLU Hardswish Softplus Softsign Softshrink Hardshrink Dropout Identity Flatten", "nn.@@() | x"),
    *each("Softmax LogSoftmax", "nn.@@(1) | x"), *each("BatchNorm1d LayerNorm RMSNorm", "nn.@@(c) | x"),
    *each("MSELoss L1Loss SmoothL1Loss HuberLoss BCEWithLogitsLoss", "nn.@@() | x, target"),
    *each("CrossEntropyLoss NLLLoss", "nn.@@() | x, labels"),
    *each("MaxPool2d AvgPool2d AdaptiveAvgPool2d", "nn.@@(2) | image"),
    *each("MaxPool1d AvgPool1d", "nn.@@(2) | signal"),
    *each("Conv2d ConvTranspose2d", "nn.@@(channels, channels, 3) | image"),
    *each("RNN GRU LSTM", "nn.@@(width, width, batch_first=True) | sequence"),
    *each("RNNCell GRUCell LSTMCell Linear", "nn.@@(c, c) | x"),
    *listed("""
        nn.GELU('tanh') | x; nn.Threshold(0.1, 2) | x; nn.Embedding(n, c) | rows; nn.Embedding(c, 16) | index[:, :32]
        nn.BCELoss() | unit, target; nn.KLDivLoss(reduction='batchmean') | x, target; nn.Dropout2d() | image
        nn.Conv1d(channels, channels, 3) | signal; nn.BatchNorm2d(channels) | image; nn.GroupNorm(2, channels) | image
        nn.MultiheadAttention(width, 4, batch_first=True) | sequence, sequence, sequence
        nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) | sequence
        nn.TransformerDecoderLayer(width, 4, 4 * width, batch_first=True) | sequence, sequence
    """),
]  # fmt: skip

# "function | ": these build the function to time.
STEPS = [
    *each("SGD Adagrad Adadelta RMSprop Adam AdamW Adamax NAdam RAdam LBFGS", "stepper(optim.@@, x, y, v) |"),
    "epoch(data.TensorDataset(x, labels)) |", "epoch(list(zip(x, labels))) |", "epoch(Rows(x, labels)) |",
    "checker(torch.tanh, x) |", "checker(lambda x: (x @ x.T).softmax(1), x) |",
]  # fmt: skip

CASES = OPS + LAYERS + STEPS
