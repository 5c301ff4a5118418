"""What compiled samples leave to NumPy. Everything else about every sample must be native code."""

# These read a tensor's value in Python, so they aren't compiled at all.
EAGER = {"F.one_hot-0", "nn.BatchNorm1d-1", "nn.BatchNorm2d-1", "nn.GRU-7", "nn.LSTM-6", "nn.LSTM-7", "nn.RNN-7"}
EAGER |= {"as_strided-1", "as_strided-2", "Tensor.resize_-0"}  # these read an address
IN_SCIPY = {"Tensor.to_sparse-0", "Tensor.to_dense-1"}  # not compiled either

# Each function that is replayed as it is, with the ops that may call it. A method goes by its bare name.
NUMPY_CALLS = {
    "<lambda>": "logdet nonzero slogdet where",
    "_count_evenly": "histc",
    "_even_edges": "histogram",
    "_insertion_points": "multinomial searchsorted",
    "_mark": "F.one_hot",
    "_power": "__ipow__ __pow__ __rpow__ pow",
    "_repeated_range": "repeat_interleave",
    "_strided": "as_strided",
    "_truncated_quotient": "div",
    "_windows": "unfold",
    "accumulate": "cumprod prod",
    "arccos": "acos arccos",
    "arccosh": "acosh",
    "arcsin": "arcsin asin",
    "arcsinh": "asinh",
    "arctan": "arctan atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "argsort": "argsort kthvalue median multinomial quantile sort topk",
    "argwhere": "argwhere nonzero",
    "asarray": "randperm",
    "astype": "half",
    "at": "__getitem__ corrcoef diag diagonal index_add_ index_select nn.AdaptiveMaxPool2d nn.MaxPool2d "
    "repeat_interleave sort topk trace",
    "bincount": "bincount histc",
    "cholesky": "linalg.cholesky",
    "cosh": "cosh sinh",
    "det": "det linalg.det",
    "diff": "histogram",
    "dot": "F.linear add maximum minimum mul nn.GRUCell nn.LSTMCell nn.MultiheadAttention nn.RMSNorm nn.RNNCell sub "
    "sum",
    "floor_divide": "__floordiv__ __ifloordiv__ __imod__ __mod__ __rfloordiv__ __rmod__ div div_ floor_divide "
    "remainder remainder_",
    "fmod": "fmod fmod_",
    "getitem": "__getitem__ __setitem__ diag diag_embed index_add_ index_copy index_copy_ index_select "
    "index_put index_put_ masked_select repeat_interleave sort",
    "histogram": "histogram",
    "inv": "det inverse linalg.cholesky linalg.det linalg.inv linalg.slogdet logdet slogdet",
    "isclose": "allclose isclose",
    "isin": "isin",
    "left_shift": "__ilshift__ __lshift__ __rlshift__",
    "log10": "log10",
    "log2": "log2",
    "logical_xor": "logical_xor",
    "matmul": "F.linear matmul nn.GRU nn.GRUCell nn.LSTM nn.LSTMCell nn.MultiheadAttention nn.RNN nn.RNNCell",
    "nan_to_num": "addmm nan_to_num nan_to_num_",
    "nextafter": "nextafter",
    "partition": "median",
    "pinv": "linalg.lstsq linalg.pinv",
    "power": "cdist pow",
    "reduce": "nn.Conv2d nn.MaxPool2d nn.MultiheadAttention prod",
    "remainder": "F.max_pool2d __imod__ __mod__ __rmod__ nn.AdaptiveMaxPool2d nn.MaxPool2d remainder remainder_",
    "right_shift": "__irshift__ __rrshift__ __rshift__",
    "roll": "roll",
    "round": "round",
    "sample": "normal normal_ randint randint_like randn randn_like random_ randperm",
    "searchsorted": "bucketize searchsorted",
    "setitem": "__getitem__ __setitem__ diag diag_embed fill_diagonal_ index_copy index_copy_ index_fill "
    "index_fill_ index_put index_put_ masked_select scatter scatter_",
    "sinh": "cosh sinh",
    "slogdet": "linalg.slogdet",
    "solve": "linalg.solve",
    "svd": "linalg.lstsq linalg.norm linalg.svd linalg.svdvals norm svd",
    "take": "F.adaptive_max_pool1d F.adaptive_max_pool2d nn.AdaptiveMaxPool1d nn.AdaptiveMaxPool2d topk",
    "tan": "tan",
    "unique": "index_fill unique",
}
