import torch
from torchviz import make_dot

model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
output = model(torch.ones(2, 3)).view(-1)
for details in False, True:
    source = make_dot(output, dict(model.named_parameters()), show_attrs=details, show_saved=details).source
    print([word in source for word in ("0.weight", "2.bias", "TanhBackward0", "AccumulateGrad", "dotted")])
