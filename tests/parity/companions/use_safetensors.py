import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model

torch.manual_seed(0)
names = "float64 float32 float16 int64 int32 int16 int8 uint8 bool".split()
tensors = {name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)) for name in names}
tensors |= {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 3)}
save_file(tensors, "all.safetensors", metadata={"epoch": "3"})
print(sorted(load_file("all.safetensors").items()), sorted(load(save(tensors)).items()))
load_file("all.safetensors")["int32"].add_(1)  # must not reach the file
with safe_open("all.safetensors", framework="pt") as file:
    print(file.metadata(), file.get_tensor("int32"), file.get_slice("float32")[:, 1:])


def tied():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3))
    model[2].weight = model[0].weight
    return model


model, again = tied(), tied()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for _ in range(5):
    model(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
save_model(model, "tied.safetensors")
print(load_model(again, "tied.safetensors"), sorted(load_file("tied.safetensors")), again[2].weight)
try:
    save_file(model.state_dict(), "refused.safetensors")
except RuntimeError as error:
    print("share memory" in str(error))
