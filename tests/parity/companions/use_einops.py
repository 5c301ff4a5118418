import einops
import torch
from einops.layers.torch import EinMix, Rearrange, Reduce

torch.manual_seed(0)
x = torch.randn(2, 3, 4, 4, requires_grad=True)
model = torch.nn.Sequential(
    Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2),
    EinMix("b n d -> b n e", weight_shape="d e", bias_shape="e", d=12, e=3),
    Reduce("b n e -> b e", "max"),
)
y = model(x)
packed, shapes = einops.pack([y, einops.repeat(y, "b e -> b r e", r=2)], "b * e")
einops.einsum(packed, y, "b n e, b e -> n").sum().backward()
print(model, y, einops.unpack(packed, shapes, "b * e")[1].shape, einops.parse_shape(x, "b c _ _"), x.grad.norm())
for how in "min", "max", "sum", "mean", "prod":
    print(einops.reduce(x.detach(), "b c (h 2) w -> b h", how))
