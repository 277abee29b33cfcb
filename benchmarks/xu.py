"""Xu's tables in Xu's own setting, a ResNet-18 classifier with early stopping, on crops of tissue."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import peers
import torch
from baselines import all_baselines
from cohorts import Cohorts
from PIL import Image
from scipy import ndimage
from skimage import data
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

import napari_finegrain as fg
from napari_finegrain.core.progress import silent
from napari_finegrain.networks.drue import DrueDecoders, run_blocks
from napari_finegrain.networks.optimise import optimise
from napari_finegrain.networks.runtime import choose_runtime

SIDE, BATCH = 64, 16
MOST_STEPS, CHECK_EVERY, PATIENCE = 400, 40, 3
TRAINING, HELD_OUT = 3200, 200  # crops
BANDS, OTHER_BANDS = ("HH3", "ECAD", "COLI"), ("PanKRT", "SMA", "CD45")


def crops(images: list, count: int, rng: np.random.Generator) -> Tensor:
    """Of (channel, row, col) images."""
    found = []
    for k in rng.integers(len(images), size=count):
        top, left = (rng.integers(size - SIDE) for size in images[k].shape[1:])
        found.append(images[k][:, top : top + SIDE, left : left + SIDE])
    return torch.tensor(np.stack(found), dtype=torch.float32)


def scan_of(core, bands: tuple[str, ...]) -> np.ndarray:
    stack = fg.read_stack(core.hi)
    return np.sqrt(stack.read([stack.bands.index(band) for band in bands]) / 255)


def labelled(cores, value: int, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Crops, and whether most of each one's middle has this label."""
    both = [
        np.concatenate([scan_of(core, BANDS), fg.read_labels(core.labels)[None] == value]) for core in cores
    ]
    found, middle = crops(both, count, rng), slice(SIDE // 4, -SIDE // 4)
    return found[:, :-1], (found[:, -1, middle, middle].mean(dim=(1, 2)) > 0.5).long()


def shifts(cores, folder, rng: np.random.Generator) -> dict[str, Tensor]:
    """From near to far. The first is simulated."""
    stains = [np.asarray(Image.open(path)) for path in sorted(folder.glob("*_HE.jpg"))]
    images = {
        "Blurred and brighter": [
            1.2 * ndimage.gaussian_filter(scan_of(c, BANDS), (0, 0.7, 0.7)) for c in cores
        ],
        "Other markers": [scan_of(core, OTHER_BANDS) for core in cores],
        "H&E": [own.transpose(2, 0, 1) / 255 for own in stains],
        "Photographs": [
            own.transpose(2, 0, 1) / 255 for own in (data.astronaut(), data.coffee(), data.chelsea())
        ],
    }
    return {name: crops(own, HELD_OUT, rng) for name, own in images.items()}


class Body(nn.Sequential):
    def __init__(self) -> None:
        own = peers.monai("networks.nets").resnet18(
            spatial_dims=2, n_input_channels=3, conv1_t_stride=2, feed_forward=False
        )
        stem = nn.Sequential(own.conv1, own.bn1, own.act, own.maxpool)
        super().__init__(stem, own.layer1, own.layer2, own.layer3, own.layer4)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=choose_runtime("cpu").reduced):
            return super().forward(x).mean(dim=(2, 3)).float()


def fit(method: nn.Module, training: tuple[Tensor, Tensor], validation: tuple[Tensor, Tensor]) -> None:
    """Keeps the weights with the least validation loss."""
    optimiser, least, best, waited = torch.optim.Adam(method.parameters(), 3e-4, fused=True), np.inf, {}, 0
    for step in range(1, MOST_STEPS + 1):
        drawn = torch.randint(len(training[0]), (BATCH,))
        optimiser.zero_grad()
        method.train().loss(training[0][drawn], training[1][drawn], step / MOST_STEPS).backward()
        optimiser.step()
        if step % CHECK_EVERY == 0:
            with torch.no_grad():
                loss = float(method.eval().loss(*validation))
            waited += 1
            if loss < least:
                least, best, waited = loss, copy.deepcopy(method.state_dict()), 0
            if waited == PATIENCE:
                break
    method.load_state_dict(best)
    method.eval().requires_grad_(False)


def reconstruction_scores(blocks: list[nn.Module], images: Tensor) -> Callable[[Tensor], dict[str, Tensor]]:
    reduced = choose_runtime("cpu").reduced
    decoders = fg.fit_drue(blocks, images.split(8), steps=MOST_STEPS, reduced=reduced)
    alone = DrueDecoders(decoders.channels)

    def losses() -> Iterator[Tensor]:
        for x in images.split(8):
            with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
                rebuilt = alone.from_last(x, run_blocks(blocks, x))
            yield functional.mse_loss(rebuilt.float(), x)

    optimise(alone.parameters(), losses(), MOST_STEPS, silent, rate=5e-3)
    rebuilders = {
        "RUE, last block": alone.from_last,
        "RUE, last but one": decoders.from_penultimate,
        "RUE, last block, with the other frozen": decoders.from_last,
    }

    def scores(x: Tensor) -> dict[str, Tensor]:
        outputs = run_blocks(blocks, x)
        errors = {name: rebuild(x, outputs) - x for name, rebuild in rebuilders.items()}
        return {
            name: own.abs().mean(dim=(1, 2, 3))
            for name, own in (errors | {"DRUE": decoders(x, outputs)}).items()
        }

    return scores


def main() -> None:
    cohorts = Cohorts(__doc__)
    rng = np.random.default_rng(cohorts.arguments.seed)
    torch.manual_seed(cohorts.arguments.seed)
    known, unseen = (fg.read_cores(cohorts.table("default", part)) for part in ("train", "test"))
    (value,) = [entry.value for entry in known.classes if entry.name == "epithelium"]
    held = sorted({core.patient for core in known.cores})[::4]
    parts = [
        labelled([core for core in known.cores if core.patient not in held], value, TRAINING, rng),
        labelled([core for core in known.cores if core.patient in held], value, HELD_OUT, rng),
        labelled(unseen.cores, value, HELD_OUT, rng),
    ]
    spread, mean = torch.std_mean(parts[0][0], dim=(0, 2, 3), keepdim=True)
    training, validation, test = (((x - mean) / spread, labels) for x, labels in parts)
    shifted = shifts(unseen.cores, cohorts.arguments.data.parent / "stained-pairs", rng)
    sets = torch.cat([test[0], *((x - mean) / spread for x in shifted.values())])

    methods, rows = all_baselines(Body, 512, training[1].bincount(), 100 * TRAINING), {}
    print("| Classifier | AUROC | Accuracy |\n|---|---|---|")
    for method in methods:
        fit(method, training, validation)
        chances, rows = method.probabilities(test[0])[:, 1], rows | method.scores(sets)
        accuracy = ((chances > 0.5) == test[1]).float().mean()
        print(
            f"| {type(method).__name__} | {roc_auc_score(test[1], chances):.2f} | {accuracy:.2f} |",
            flush=True,
        )
    rebuilt = reconstruction_scores(list(methods[0].body), training[0])
    with torch.no_grad():
        rows |= rebuilt(sets)
    print(f"\n| AUROC, AUPR | {' | '.join(shifted)} |\n|---|{'---|' * len(shifted)}")
    is_shifted = np.arange(2 * HELD_OUT) // HELD_OUT
    for name, scores in rows.items():
        familiar, *others = scores.split(HELD_OUT)
        pairs = (torch.cat([familiar, own]) for own in others)
        cells = (
            f"{roc_auc_score(is_shifted, own):.2f}, {average_precision_score(is_shifted, own):.2f}"
            for own in pairs
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
