"""A small DCGAN on blobs, in the style of older tutorials."""

import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.optim as optim
import torch.utils.data
from torch.autograd import Variable

torch.manual_seed(999)
cudnn.benchmark = True
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
Tensor = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor

ys, xs = torch.meshgrid(torch.arange(8.0), torch.arange(8.0), indexing="ij")
centres = torch.empty(48, 2, 1, 1).uniform_(2, 6)
images = (-((ys - centres[:, 0]) ** 2 + (xs - centres[:, 1]) ** 2) / 4).exp().mul_(2).sub_(1).unsqueeze_(1)
loader = torch.utils.data.DataLoader(images, batch_size=16, shuffle=True)


def weights_init(m):
    name = m.__class__.__name__
    if name.find("Conv") != -1:
        nn.init.normal_(m.weight.data, 0.0, 0.02)
    elif name.find("BatchNorm") != -1:
        m.weight.data.normal_(1.0, 0.02)
        m.bias.data.fill_(0)


G = nn.Sequential(
    nn.ConvTranspose2d(6, 8, 4, 1, 0, bias=False),
    nn.BatchNorm2d(8),
    nn.ReLU(True),
    nn.ConvTranspose2d(8, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
).to(device)
D = nn.Sequential(nn.Conv2d(1, 8, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(8, 1, 4), nn.Sigmoid())
G.apply(weights_init)
D.apply(weights_init)
print(G, D, device)
criterion = nn.BCELoss()
opt_d, opt_g = (optim.Adam(net.parameters(), lr=2e-3, betas=(0.5, 0.999)) for net in (D, G))

for epoch in range(3):
    for real in loader:
        label = torch.full((real.size(0),), 1.0, dtype=torch.float, device=device)
        fake = G(torch.randn(real.size(0), 6, 1, 1, device=device))
        D.zero_grad()
        criterion(D(Variable(real.type(Tensor))).view(-1), label).backward()
        criterion(D(fake.detach()).view(-1), label.fill_(0)).backward()
        alpha = Tensor(real.size(0), 1, 1, 1).uniform_()
        mixed = (alpha * real.data + (1 - alpha) * fake.data).requires_grad_(True)
        score = D(mixed)
        (slopes,) = torch.autograd.grad(score, mixed, torch.ones_like(score), create_graph=True, only_inputs=True)
        penalty = ((slopes.view(slopes.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()
        (0.1 * penalty).backward()
        opt_d.step()
        G.zero_grad()
        loss = criterion(D(fake).view(-1), label.fill_(1))
        loss.backward()
        opt_g.step()
    print(epoch, loss, penalty, fake.std().item())
