"""Oh's Tables 1 and 2 as Oh made them: every pairing of four LI and four HI networks, which see only their
own scan, with the distances and thresholds from one set of training pixels. Then the same with a transformer.

It needs einops, for MONAI's Swin network.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import peers
import torch
from cohorts import CAVEATS, Cohorts
from parametric_umap import fit_umap
from torch import Tensor, nn
from torch.nn import functional

import napari_finegrain as fg
from napari_finegrain.core.progress import silent
from napari_finegrain.evaluation import variants
from napari_finegrain.evaluation.distances import Fit, fit_neighbours, in_components
from napari_finegrain.evaluation.scoring import pooled, score
from napari_finegrain.networks.optimise import optimise
from napari_finegrain.networks.runtime import choose_runtime
from napari_finegrain.networks.unet import FEATURES, AttentionUNet
from napari_finegrain.uncertainty.blind import CalibrationSet, fit_set
from napari_finegrain.uncertainty.distances import fit_mahalanobis
from napari_finegrain.uncertainty.entropy import probabilities_and_entropy
from napari_finegrain.uncertainty.thresholds import best_tau_au

CALIBRATION_PIXELS = 6000
FIGURES = ("f1", "ece", "pac")


class UNet(AttentionUNet):
    crop, batch, steps = 32, 16, 600

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__(bands, classes, (32, 64))

    def features(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))


class Swin(nn.Module):
    crop, batch, steps = 64, 4, 400

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        self.body = peers.monai("networks.nets").SwinUNETR(
            bands, FEATURES, feature_size=12, window_size=4, spatial_dims=2
        )
        self.classifier = nn.Conv2d(FEATURES, classes, 1)

    def features(self, x: Tensor) -> Tensor:
        return self.body(x).relu()


@dataclass(frozen=True)
class Domain:
    """LI or HI: (core, band, row, col) scans, and the training cores' labels on their grid."""

    training: Tensor
    labels: Tensor
    test: Tensor


@dataclass(frozen=True)
class Member:
    """One network's answers at the calibration pixels, and on the test cores."""

    features: np.ndarray
    au: np.ndarray
    correct: np.ndarray
    views: list[variants.NetworkAnswer]
    umap: Fit


def padded(images: Tensor, value: int = 0) -> Tensor:
    return functional.pad(images, [0, -images.shape[-1] % 64, 0, -images.shape[-2] % 64], value=value)


def trained(kind: type, domain: Domain, classes: int) -> nn.Module:
    """With Oh's focal loss and pixel dropout, but fewer steps at a higher rate."""
    network = kind(domain.training.shape[1], classes).to(memory_format=torch.channels_last)
    images, labels, reduced = (
        padded(domain.training),
        padded(domain.labels, -1),
        choose_runtime("cpu").reduced,
    )
    room = max(1, domain.labels.shape[-1] - kind.crop)

    def losses() -> Iterator[Tensor]:
        while True:
            corners = torch.randint(room, (kind.batch, 2)).tolist()
            boxes = [
                np.s_[k, ..., top : top + kind.crop, left : left + kind.crop]
                for k, (top, left) in zip(
                    torch.randint(len(images), (kind.batch,)).tolist(), corners, strict=True
                )
            ]
            x, truth = (torch.stack([own[box] for box in boxes]) for own in (images, labels))
            x = (x * (torch.rand(x[:, :1].shape) > 0.1)).contiguous(memory_format=torch.channels_last)
            with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
                logits = network.classifier(network.features(x))
            logs = logits.float().contiguous().log_softmax(dim=1)
            yield functional.nll_loss((1 - logs.exp()) ** 2 * logs, truth, ignore_index=-1)

    optimise(network.parameters(), losses(), kind.steps, silent, rate=5e-3)
    return network.eval().requires_grad_(False)


def view_of(network: nn.Module, image: Tensor, li_side: int) -> variants.NetworkAnswer:
    side = image.shape[-1]
    with torch.autocast("cpu", torch.bfloat16, enabled=choose_runtime("cpu").reduced):
        features = network.features(padded(image[None]).contiguous(memory_format=torch.channels_last))
    features = features[..., :side, :side].float()
    probabilities, au = probabilities_and_entropy(network.classifier(features)[0].contiguous())
    features, au = (functional.avg_pool2d(own, side // li_side)[0] for own in (features, au[None]))
    return variants.NetworkAnswer(
        probabilities.half().numpy(), features.permute(1, 2, 0).contiguous().numpy(), au.numpy()
    )


def member(kind: type, domain: Domain, spots: np.ndarray, li_labels: np.ndarray, classes: int) -> Member:
    network, side, found = trained(kind, domain, classes), li_labels.shape[-1], []
    for core, image in enumerate(domain.training):
        view, (_, rows, cols) = view_of(network, image, side), spots[:, spots[0] == core]
        scale = image.shape[-1] // side
        answers = view.probabilities[:, rows * scale + scale // 2, cols * scale + scale // 2].argmax(axis=0)
        found.append((view.features[rows, cols], view.au[rows, cols], answers == li_labels[core, rows, cols]))
    features, au, correct = map(np.concatenate, zip(*found, strict=True))
    encoder = fit_umap(features, 16)

    def fit_in_umap(own: np.ndarray, labels: np.ndarray):
        inner = fit_set(encoder(torch.tensor(own)).numpy(), labels)
        return inner and (lambda queries: inner(encoder(queries)))

    return Member(
        features, au, correct, [view_of(network, image, side) for image in domain.test], fit_in_umap
    )


def calibration_spots(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(core, row, col) by pixel, in the order of the cores, and alike in number for each class and core."""
    groups = [
        np.flatnonzero(own == k) + core * own.size for core, own in enumerate(labels) for k in np.unique(own)
    ]
    flat = np.concatenate([rng.permutation(own)[: round(CALIBRATION_PIXELS / len(groups))] for own in groups])
    return np.stack(np.unravel_index(flat, labels.shape))


def readings_of(model, li: Member, hi: Member, labels: np.ndarray, static, blind) -> list[variants.Reading]:
    """`model` only lends its classes and modes."""
    features, au, correct = (
        np.stack([getattr(own, name) for own in (li, hi)]) for name in ("features", "au", "correct")
    )
    calibration = CalibrationSet(labels, features, au, au, correct, np.zeros(len(labels)), correct[1])
    cards = [
        replace(model.card.modes[k], tau_au=best_tau_au(au[k], correct[k], as_shares=k == 0)) for k in (0, -1)
    ]
    pair = replace(model, calibration=calibration, card=replace(model.card, modes=tuple(cards)))
    return variants.read_with(pair, list(zip(li.views, hi.views, strict=True)), static, blind)


def table_one(cores, readings: list[variants.Reading], rng: np.random.Generator) -> dict[str, list[float]]:
    scans = variants.whole_scans(cores, readings)
    rows = {}
    for mode, name in enumerate(("LI", "HI")):
        figures = pooled(score(core, own[mode]) for core, own in zip(cores, scans, strict=True)).figures()
        rows[name] = [figures[figure] for figure in FIGURES]
    for name, ranks in {
        "Random": [rng.random(own.uncertain.shape) for own in readings],
        "Max AU": [np.where(own.uncertain, -own.li.au, np.inf) for own in readings],
        "UAR": [np.where(own.uncertain & (own.uar_score > 0), own.to_uar, np.inf) for own in readings],
    }.items():
        curve = variants.curve_of(cores, scans, ranks)
        rows[name] = [*(curve[-1][figure] for figure in FIGURES), *variants.means_of(curve).values()]
    return rows


def show(title: str, tables: list[dict[str, list[float]]]) -> None:
    print(f"\n{title}")
    for name in tables[0]:
        values = np.array([own[name] for own in tables])
        cells = (f"{own.mean():.1f} ± {own.std():.1f}" for own in values.T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def domains_of(cohorts: Cohorts, model) -> list[Domain]:
    """LI is sampled sparsely from HI, as in Oh."""
    training, test = (fg.read_cores(cohorts.table("default", part)).cores for part in ("train", "test"))
    scans = [
        torch.tensor(np.stack([fg.read_stack(c.hi).data[:] for c in own])).float().sqrt()
        for own in (training, test)
    ]
    spread, mean = torch.std_mean(scans[0], dim=(0, 2, 3), keepdim=True)
    scans = [(own - mean) / spread for own in scans]
    labels = torch.tensor(np.stack([fg.read_labels(core.labels) for core in training])).long() - 1
    middle, bands = (
        slice(model.hi.scale // 2, None, model.hi.scale),
        [*map(model.hi.bands.index, model.li.bands)],
    )
    surveys = [own[:, bands, middle, middle] for own in scans]
    return [Domain(surveys[0], labels[:, middle, middle], surveys[1]), Domain(scans[0], labels, scans[1])]


def main() -> None:
    cohorts = Cohorts(__doc__, lambda parser: parser.add_argument("network", choices=("unet", "swin")))
    model, cores, rng = cohorts.model(), cohorts.subjects(), np.random.default_rng(cohorts.arguments.seed)
    torch.manual_seed(cohorts.arguments.seed)
    kind, count = (UNet, 4) if cohorts.arguments.network == "unet" else (Swin, 2)
    domains = domains_of(cohorts, model)
    li_labels = domains[0].labels.numpy()
    spots = calibration_spots(li_labels, rng)
    labels = li_labels[*spots]
    lis, his = (
        [member(kind, own, spots, li_labels, len(model.classes)) for _ in range(count)] for own in domains
    )
    pairs = list(product(lis, his))
    plain = [readings_of(model, li, hi, labels, (fit_mahalanobis,) * 2, fit_set) for li, hi in pairs]
    print(f"{CAVEATS}\n\n{len(pairs)} pairings, calibrated on {len(labels)} training pixels.")
    show(
        "Table 1: F1, ECE and P(a,c) at cost 50, and their means over costs",
        [table_one(cores, own, rng) for own in plain],
    )
    if kind is Swin:
        return
    ensemble, tables = variants.row_of(cores, variants.read_as_ensemble(plain[:: count + 1])), []
    for (li, hi), own in zip(pairs, plain, strict=True):
        fits = {
            "First component, in the blind rule": ((fit_mahalanobis,) * 2, in_components(li.features, 1)),
            "100 nearest neighbours": ((fit_neighbours,) * 2, fit_neighbours),
            "Mahalanobis after Parametric UMAP": ((li.umap, hi.umap), li.umap),
        }
        readings = {"Mahalanobis": own} | {
            name: readings_of(model, li, hi, labels, *each) for name, each in fits.items()
        }
        rows = {name: variants.row_of(cores, each) for name, each in readings.items()} | {
            "Deep ensemble": ensemble
        }
        tables.append({name: [*row.values()] for name, row in rows.items()})
    show("Table 2: Kendall's τ, AUCC, blind F1, and the mean F1, ECE and P(a,c)", tables)


if __name__ == "__main__":
    main()
