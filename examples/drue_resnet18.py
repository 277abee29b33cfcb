"""DRUE on a ResNet-18 classifier, as in Xu, Wang and Fan.

The classifier learns to tell two textures apart. DRUE then scores crops of those, and of a photograph.
"""

import sys

import torch
from skimage import data
from sklearn.metrics import roc_auc_score
from torch import nn

import napari_finegrain as fg

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
SIDE = 32


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = normed(inputs, outputs, 3, stride), normed(outputs, outputs, 3, 1)
        self.path = nn.Sequential(first, nn.ReLU(), second)
        self.shortcut = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.path(images) + self.shortcut(images))


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def crops(picture, count: int, rows: slice) -> torch.Tensor:
    image = torch.tensor(picture[rows] / 128 - 1, dtype=torch.float32)
    corners = zip(*(torch.randint(size - SIDE, (count,)) for size in image.shape), strict=True)
    return torch.stack([image[None, top : top + SIDE, left : left + SIDE] for top, left in corners])


def familiar(count: int, rows: slice = slice(0, 384)) -> torch.Tensor:
    return torch.cat([crops(texture, count // 2, rows) for texture in TEXTURES])


torch.manual_seed(0)
TEXTURES = data.grass(), data.gravel()
blocks = [nn.Sequential(normed(1, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))]
for inputs, outputs in ((64, 64), (64, 128), (128, 256), (256, 512)):
    blocks.append(nn.Sequential(Residual(inputs, outputs), Residual(outputs, outputs)))
classifier = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 2))
optimiser = torch.optim.Adam(classifier.parameters(), 1e-3)
for _ in range(STEPS):
    optimiser.zero_grad()
    nn.functional.cross_entropy(classifier(familiar(16)), torch.arange(16) // 8).backward()
    optimiser.step()
classifier.eval()

decoders = fg.fit_drue(blocks, [familiar(16) for _ in range(50)], steps=STEPS)

images = torch.cat([familiar(100, slice(384, None)), crops(data.camera(), 100, slice(None))])
scores = fg.drue_map(blocks, decoders, images).mean(dim=(1, 2))
distance = (scores.log() - fg.drue_map(blocks, decoders, familiar(100)).mean(dim=(1, 2)).log().mean()).abs()
for name, own in (("mean DRUE", scores), ("its distance from the usual, either way", distance)):
    print(f"AUROC of {name}: {roc_auc_score(torch.arange(200) // 100, own):.2f}")
