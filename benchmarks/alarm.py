"""The alarm and DRUE against shifts of a survey, beside other scores, with the rows of Xu's ablation."""

from functools import partial
from itertools import cycle

import numpy as np
import torch
from baselines import all_baselines
from cohorts import CAVEATS, Cohorts
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from torch.nn import functional

import napari_finegrain as fg
from napari_finegrain.analysis.inputs import survey_input
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.core.progress import silent
from napari_finegrain.core.windows import Window
from napari_finegrain.evaluation import faults
from napari_finegrain.evaluation.labelled_cores import load_labelled_cores
from napari_finegrain.networks.drue import DrueDecoders, run_blocks
from napari_finegrain.networks.optimise import optimise
from napari_finegrain.networks.unet import FEATURES, AttentionUNet
from napari_finegrain.simulation.anatomy import Planted

NINE_SHIFTS = {
    "gain x2": lambda x, *_: 2 * x,
    "bands swapped in pairs": faults.swapped_bands,
    "first band zeroed": lambda x, *_: np.concatenate([0 * x[:1], x[1:]]),
    "noise, σ 0.3": lambda x, _, rng: x + rng.normal(0, 0.3, x.shape),
    "0.3 added": lambda x, *_: x + 0.3,
    "blur, σ 2": lambda x, *_: ndimage.gaussian_filter(x, (0, 2, 2)),
    "stripes": lambda x, _, rng: x * (1 + 0.5 * rng.standard_normal((x.shape[1], 1))),
    "HI's bands 5 to 8": faults.other_bands,
    "photograph": faults.photograph(3),
}
OTHER_SHIFTS = {
    "gain x0.4": lambda x, *_: 0.4 * x,
    "saturation": lambda x, *_: np.minimum(x, np.quantile(x, 0.7, axis=(1, 2), keepdims=True)),
    "four grey levels": lambda x, *_: (
        np.round(x / (step := x.max(axis=(1, 2), keepdims=True) / 3 + 1e-9)) * step
    ),
    "hot pixels": lambda x, _, rng: np.where(rng.random(x.shape) < 0.02, 2 * x.max(), x),
    "dead pixels": lambda x, _, rng: x * (rng.random(x.shape[1:]) > 0.1),
    "bands out of register": lambda x, *_: np.stack(
        [np.roll(band, 3 * k, axis=1) for k, band in enumerate(x)]
    ),
    "crosstalk": lambda x, *_: 0.6 * x + 0.4 * np.roll(x, 1, axis=0),
    "fringes": lambda x, *_: x * (1 + 0.6 * np.sin(np.add.outer(*map(np.arange, x.shape[1:])))),
    "shuffled pixels": lambda x, _, rng: rng.permutation(x.reshape(len(x), -1), axis=1).reshape(x.shape),
    "inverted": lambda x, *_: x.max(axis=(1, 2), keepdims=True) - x,
    "squared": lambda x, *_: x**2,
    "pixels doubled": lambda x, *_: x.repeat(2, 1).repeat(2, 2)[:, : x.shape[1], : x.shape[2]],
}


def network_input(analysis):
    """Cut to whole pooling cells."""
    image = survey_input(analysis.model, analysis.survey, Window.whole(analysis.shape))
    return image[None, :, : image.shape[1] // 2 * 2, : image.shape[2] // 2 * 2]


def coarse_labels(training):
    scale = training[0].analysis.model.hi.scale
    middle = slice(scale // 2, 48 * scale, scale)
    return torch.tensor(np.stack([subject.labels[middle, middle] for subject in training])).long() - 1


def deep_drue(training, images):
    """Xu takes DRUE from deep blocks. So: a segmenter of four levels, where the product's has two."""
    model = training[0].analysis.model
    labels, images = coarse_labels(training), images[..., :48, :48]
    network = AttentionUNet(images.shape[1], len(model.classes), (16, 32, 64, 128))
    batches = cycle(zip(images.split(4), labels.split(4), strict=True))
    losses = (functional.cross_entropy(network(x), y, ignore_index=-1) for x, y in batches)
    optimise(network.parameters(), losses, 600, silent, rate=5e-3)
    blocks = list(network.eval().requires_grad_(False).encoder)
    return blocks, fg.fit_drue(blocks, images.split(4), steps=500)


class PixelBody(AttentionUNet):
    def forward(self, x):
        return self.decode(self.encode(x)).permute(0, 2, 3, 1).flatten(0, 2)


def trained_baselines(training, images):
    """Xu's other methods, each on a segmenter like the survey's."""
    model, labels = training[0].analysis.model, coarse_labels(training)
    body = partial(PixelBody, images.shape[1], len(model.classes), model.segmenters[0].network.widths)
    methods, steps = all_baselines(body, FEATURES, labels.ravel().bincount(), labels.numel()), 400
    for method in methods:
        batches = enumerate(cycle(zip(images[..., :48, :48].split(4), labels.split(4), strict=True)))
        losses = (method.loss(x, y.ravel(), step / steps) for step, (x, y) in batches)
        optimise(method.parameters(), losses, steps, silent, rate=5e-3)
    return [method.eval() for method in methods]


def rival_scores(cohorts, model):
    """Stack scores that the product does not use: Xu's ablation, with plain means, and Xu's baselines."""
    network, decoders = model.segmenters[0].network, model.decoders
    training = load_labelled_cores(
        model, fg.read_cores(cohorts.table("default", "train")), cohorts.subjects()[0].analysis.runtime
    )[0]
    torch.manual_seed(0)
    images = torch.cat([network_input(subject.analysis) for subject in training])
    alone = DrueDecoders(decoders.channels)  # from the last block, with nothing frozen
    batches = cycle(images.split(4))
    losses = (functional.mse_loss(alone.from_last(x, run_blocks(network.encoder, x)), x) for x in batches)
    optimise(alone.parameters(), losses, 1000, silent, rate=5e-3)

    deep, deep_decoders = deep_drue(training, images)
    baselines = trained_baselines(training, images)[1:]  # entropy is the product's own

    @torch.no_grad()
    def scores(analysis):
        x = network_input(analysis)
        blocks = network.encode(x)
        rebuilt = {
            "RUE, last block": alone.from_last,
            "RUE, last but one (G1)": decoders.from_penultimate,
            "RUE, last, G1 frozen (G0)": decoders.from_last,
        }
        return {name: float((rebuild(x, blocks) - x).abs().mean()) for name, rebuild in rebuilt.items()} | {
            "DRUE, four blocks": float(fg.drue_map(deep, deep_decoders, x[..., :48, :48]).mean()),
            **{name: float(own.mean()) for method in baselines for name, own in method.scores(x).items()},
        }

    return scores


def table(subjects, shifts, more):
    def scores(analysis):
        return faults.stack_scores(analysis) | more(analysis)

    clean, rows = [scores(subject.analysis) for subject in subjects], {}
    for k, (name, shift) in enumerate(shifts.items()):
        rng = np.random.default_rng(k)
        analyses = [faults.with_fault(subject, shift, rng) for subject in subjects]
        shifted = [scores(analysis) for analysis in analyses]
        rows[name] = [
            faults.detection([s[kind] for s in clean], [s[kind] for s in shifted])["auroc"]
            for kind in clean[0]
        ]
        rows[name].append(np.mean([analysis.verdict.unfamiliar for analysis in analyses]))
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print("\n| AUROC | " + " | ".join(clean[0]) + " | alarm raised |\n|---|" + "---|" * (len(clean[0]) + 1))
    for name, values in rows.items():
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in values) + " |")


def planted_objects(model, seeds):
    """The pixel AUROC of each score, on unseen simulated cores."""
    found = {}
    cores = [fg.simulate_core(seed, plant=tuple(Planted)) for seed in seeds]
    analyses = [fg.analyze(model, core.li) for core in cores]
    for kind in (Planted.FOLD, Planted.FIBRE):
        inside = np.stack([core.planted_on_li(kind) for core in cores])
        scored = inside | np.stack(
            [
                a.tissue & (block_mean(c.planted >= Planted.FOLD, 10) == 0)
                for a, c in zip(analyses, cores, strict=True)
            ]
        )
        maps = np.stack([[a.eu, a.drue, *c.li.data] for a, c in zip(analyses, cores, strict=True)], axis=1)
        eu, drue, *bands = (roc_auc_score(inside[scored], np.nan_to_num(each[scored])) for each in maps)
        found[kind] = {"EU": eu, "DRUE": drue, "best single band": max(max(b, 1 - b) for b in bands)}
    return found


def main() -> None:
    cohorts = Cohorts(
        __doc__, lambda parser: parser.add_argument("--quick", action="store_true", help="no rivals")
    )
    subjects, quick = cohorts.subjects(), cohorts.arguments.quick
    print(
        f"{CAVEATS}\n\nFalse alarms: {sum(s.analysis.verdict.unfamiliar for s in subjects)} "
        f"of {len(subjects)} clean cores"
    )
    table(subjects, NINE_SHIFTS, (lambda _: {}) if quick else rival_scores(cohorts, cohorts.model()))
    table(subjects, OTHER_SHIFTS, lambda _: {})
    if not quick:
        for kind, scores in planted_objects(cohorts.model("simulated"), range(500, 512)).items():
            print(
                f"Simulated {kind.name.lower()}, pixel AUROC:",
                ", ".join(f"{k} {v:.3f}" for k, v in scores.items()),
            )


if __name__ == "__main__":
    main()
