"""The optimizers' settings under test, and a short run that works in either library."""

import numpy as np

COMMON = [{}, {"lr": 0.1, "weight_decay": 0.3, "maximize": True}]
MOMENTS = {"lr": 0.1, "betas": (0.6, 0.8), "eps": 0.01}
DECOUPLED = {**MOMENTS, "weight_decay": 0.3, "decoupled_weight_decay": True}
OWN = {
    "SGD": [{"lr": 0.1, "momentum": 0.8, "dampening": 0.3}, {"lr": 0.1, "momentum": 0.8, "nesterov": True}],
    "Adam": [{**MOMENTS, "amsgrad": True}, DECOUPLED],
    "AdamW": [{**MOMENTS, "amsgrad": True}],
    "Adamax": [MOMENTS],
    "NAdam": [{**MOMENTS, "momentum_decay": 0.5}, DECOUPLED],
    "RAdam": [MOMENTS, DECOUPLED],
    "Adagrad": [{"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 0.5, "eps": 0.01}],
    "RMSprop": [{"alpha": 0.7, "eps": 0.01, "momentum": 0.5}, {"alpha": 0.7, "centered": True}],
    "Adadelta": [{"lr": 0.5, "rho": 0.7, "eps": 0.01}],
}
CASES = {f"{name}-{at}": (name, options) for name, own in OWN.items() for at, options in enumerate(COMMON + own)}


def build(lib, case, params):
    name, options = CASES[case]
    return getattr(lib.optim, name)(params, **options)


def parameters(lib, shapes=((2, 3), (3,), ()), dtype="float64"):
    rng = np.random.default_rng(0)
    return [lib.nn.Parameter(lib.tensor(np.array(rng.normal(size=shape), dtype))) for shape in shapes]


def take_steps(lib, optimizer, steps, idle=lambda step, position: False):
    """Steps on noisy gradients that depend on the parameters. Those that `idle` picks get none."""
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for step in steps:
        for position, param in enumerate(params):
            noise = lib.tensor(np.cos(np.arange(param.numel()) + step * 2.0 + position) / (1 + step))
            grad = (param.detach() * 0.5 + noise.reshape(param.shape)).to(param.dtype)
            param.grad = None if idle(step, position) else grad
        optimizer.step()
    return [param.numpy(force=True).copy() for param in params]


# Where ten steps end in PyTorch 2.13. The parity tests check these numbers against it.
RECORDED = {
    "SGD-0": [0.124363982525, -0.131694665805],
    "SGD-1": [0.242370274848, -0.131767567414],
    "SGD-2": [-0.161197127272, -0.0825112249991],
    "SGD-3": [-0.0785844648459, -0.0206500923575],
    "Adam-0": [0.121546001019, -0.131882362754],
    "Adam-1": [0.551372002496, 0.00660014745447],
    "Adam-2": [-0.0282223546909, -0.0622737355838],
    "Adam-3": [-0.0202394921729, -0.0137854969508],
    "AdamW-0": [0.121533698209, -0.131869156491],
    "AdamW-1": [0.590326473105, -0.0213488203639],
    "AdamW-2": [-0.0281061119322, -0.0614688164919],
    "Adamax-0": [0.120579200655, -0.132669482448],
    "Adamax-1": [0.380254437204, -0.00905455305219],
    "Adamax-2": [-0.0153603397757, 0.00370571444723],
    "NAdam-0": [0.121534714352, -0.130981362954],
    "NAdam-1": [0.320727796471, -0.0822068153712],
    "NAdam-2": [-0.00137953099999, -0.0546769973502],
    "NAdam-3": [-0.00328607943298, -0.0466315675975],
    "RAdam-0": [0.123546360465, -0.132398771043],
    "RAdam-1": [0.332938276878, -0.0765650076156],
    "RAdam-2": [-0.020042994361, -0.0746129655238],
    "RAdam-3": [-0.0178630692208, -0.0519084495983],
    "Adagrad-0": [0.113554760486, -0.130465323999],
    "Adagrad-1": [0.236445058658, -0.0930678532548],
    "Adagrad-2": [0.0505874065327, -0.126954285538],
    "RMSprop-0": [0.0334516967698, -0.111535061964],
    "RMSprop-1": [3.55824472986, 3.17565147927],
    "RMSprop-2": [0.0763976141402, -0.110570653174],
    "RMSprop-3": [0.0906655810417, -0.121335887423],
    "Adadelta-0": [0.121039112337, -0.129136576642],
    "Adadelta-1": [0.126043774331, -0.132121225234],
    "Adadelta-2": [0.0248141880305, -0.0690685053454],
}
