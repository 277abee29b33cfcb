"""DRUE on a ResNet-18 classifier, as in Xu, Wang and Fan. Needs `pip install monai`, for the network.

The classifier learns to tell two textures apart. DRUE then scores crops of those, and of a photograph.
"""

import sys

import torch
from monai.networks.nets import resnet18
from skimage import data
from sklearn.metrics import roc_auc_score
from torch import nn

import napari_finegrain as fg

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
SIDE = 32


def crops(picture, count: int, rows: slice) -> torch.Tensor:
    image = torch.tensor(picture[rows] / 128 - 1, dtype=torch.float32)
    corners = zip(*(torch.randint(size - SIDE, (count,)) for size in image.shape), strict=True)
    return torch.stack([image[None, top : top + SIDE, left : left + SIDE] for top, left in corners])


def familiar(count: int, rows: slice = slice(0, 384)) -> torch.Tensor:
    return torch.cat([crops(texture, count // 2, rows) for texture in TEXTURES])


torch.manual_seed(0)
TEXTURES = data.grass(), data.gravel()
classifier = resnet18(spatial_dims=2, n_input_channels=1, num_classes=2, conv1_t_stride=2)
optimiser = torch.optim.Adam(classifier.parameters(), 1e-3)
for _ in range(STEPS):
    optimiser.zero_grad()
    nn.functional.cross_entropy(classifier(familiar(16)), torch.arange(16) // 8).backward()
    optimiser.step()
classifier.eval()

stem = nn.Sequential(classifier.conv1, classifier.bn1, classifier.act, classifier.maxpool)
blocks = [stem, classifier.layer1, classifier.layer2, classifier.layer3, classifier.layer4]
decoders = fg.fit_drue(blocks, [familiar(16) for _ in range(50)], steps=STEPS)

images = torch.cat([familiar(100, slice(384, None)), crops(data.camera(), 100, slice(None))])
scores = fg.drue_map(blocks, decoders, images).mean(dim=(1, 2))
distance = (scores.log() - fg.drue_map(blocks, decoders, familiar(100)).mean(dim=(1, 2)).log().mean()).abs()
for name, own in (("mean DRUE", scores), ("its distance from the usual, either way", distance)):
    print(f"AUROC of {name}: {roc_auc_score(torch.arange(200) // 100, own):.2f}")
