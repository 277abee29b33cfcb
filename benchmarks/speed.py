"""Speed beside the peers, and through each interface. The tissue is tiled from breast-tma/test."""

import argparse
import copy
import inspect
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import peers
import torch
from cohorts import Cohorts
from peers import mahalanobis_detector

import napari_finegrain as fg
from napari_finegrain.analysis.categories import sort_pixels
from napari_finegrain.analysis.inputs import survey_input
from napari_finegrain.core.windows import Window
from napari_finegrain.networks.inference import with_context
from napari_finegrain.networks.runtime import choose_runtime
from napari_finegrain.planning.settings import thresholds_for
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.uncertainty.thresholds import Category

SIZES = {"core": (51, 51), "biopsy": (909, 909), "slide": (2273, 6818)}
ACCEPT = ("--accept-flagged",)  # the seams between cores raise the alarm, and flagged tissue is less work


def tissue(table: Path, shape: tuple[int, int], scan: str = "li") -> fg.Stack:
    """The table's cores, drawn at random and laid edge to edge: the worst case, as bare slide is skipped."""
    cores = fg.read_cores(table).cores
    stacks, side = [fg.read_stack(getattr(core, scan)) for core in cores], fg.read_stack(cores[0].li).shape[1]
    values, scale = [np.asarray(own.data) for own in stacks], stacks[0].shape[1] // side
    drawn = np.random.default_rng(0).integers(len(cores), size=[-(-size // side) for size in shape])
    whole = np.block([[values[k] for k in row] for row in drawn])
    return replace(stacks[0], data=whole[:, : shape[0] * scale, : shape[1] * scale])


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def in_a_process(program: str, *arguments: object, source: Path | None = None) -> tuple[float, float, str]:
    """Seconds, peak resident memory in GB, and what it printed. The memory needs Linux."""
    peak = (
        "import atexit; atexit.register(lambda: "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
    )
    started = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-c", f"{peak}\n{program}", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parent,
        env=os.environ | ({"PYTHONPATH": str(source)} if source else {}),
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    *lines, kilobytes = run.stdout.splitlines()
    return time.perf_counter() - started, int(kilobytes) * 1024 / 1e9, "\n".join(lines)


def command(*arguments: object, source: Path | None = None) -> tuple[float, float, str]:
    return in_a_process("from napari_finegrain.cli import main; main()", *arguments, source=source)


@torch.inference_mode()
def against_peers(model, stack: fg.Stack) -> None:
    # Imported here, so that it is not counted in our memory.
    sliding_window_inference = peers.monai("inferers").sliding_window_inference

    analysis, segmenter = fg.analyze(model, stack, drue=False), model.segmenters[0]
    bands = survey_input(model, analysis.survey, Window.whole(analysis.shape)).numpy()
    image = torch.tensor(np.pad(bands, ((0, 0), (0, 1), (0, 1)), "edge"))[None]
    thresholds = thresholds_for(analysis, fg.Settings())

    def monai(precision: str, features: bool) -> Callable[[], torch.Tensor]:
        """With folded batch norm and channels last, at its best window and batch."""
        runtime = choose_runtime("cpu", precision)
        network = copy.deepcopy(segmenter.network).to(runtime.dtype, memory_format=torch.channels_last)

        def predict(x: torch.Tensor) -> torch.Tensor:
            x = x.to(runtime.dtype, memory_format=torch.channels_last)
            return network.decode(network.encode(x)) if features else network(x)

        def run(side: int, batch: int) -> Callable[[], torch.Tensor]:
            overlap = 2 * (network.reach + 1) / side if side < image.shape[-1] else 0
            return lambda: sliding_window_inference(
                image.to(runtime.dtype), (side, side), batch, predict, overlap
            )

        return min(
            (run(*each) for each in product((128, 196, 240, 316, 464, 910), (1, 4))),
            key=lambda each: seconds(each, 2),
        )

    print("\n| Biopsy, 909² | Ours (s) | Peer (s) | Ratio |\n|---|---|---|---|")

    peers_best: dict[object, float] = {}

    def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
        pairs = [(seconds(ours), seconds(theirs)) for _ in range(7)]
        own, other = np.min(pairs, axis=0)
        other = peers_best[theirs] = min(other, peers_best.get(theirs, other))
        print(f"| {name} | {own:.3f} | {other:.3f} | {other / own:.2f} |", flush=True)

    def network_alone(precision: str) -> Callable[[], object]:
        """Our tiling, with nothing after the network."""
        runtime = choose_runtime("cpu", precision)
        network, padded = runtime.ready(segmenter.network), image[0].numpy()

        def run() -> torch.Tensor:
            logits = torch.empty(*padded.shape[1:], len(model.classes), dtype=runtime.dtype)

            for window in Window.whole(padded.shape).even_tiles(runtime.tile):
                outer = with_context(window, padded.shape[1:], network, 1)
                found = network(runtime.batch(padded[None, :, *outer.slices()]))[0].permute(1, 2, 0)
                logits[window.slices()] = found[window.inside(outer).slices()]

            return logits

        return run

    plain = monai("float32", False)
    compare("Network alone, both float32", network_alone("float32"), plain)
    compare("Network alone, our defaults against MONAI in float32", network_alone("auto"), plain)
    if choose_runtime("cpu").reduced:
        compare("Network alone, both bfloat16", network_alone("auto"), monai("auto", False))

    calibration, oracle = model.calibration, model.calibration.oracle(0, thresholds)
    detectors = []
    for chosen in (oracle > 0, oracle == Category.UAR, oracle == Category.UAI):
        labels = np.unique(calibration.labels[chosen], return_inverse=True)[1]
        detectors.append(
            mahalanobis_detector()(None).fit_features(
                torch.tensor(calibration.features[0][chosen]).float(), torch.tensor(labels)
            )
        )
    head = segmenter.network.classifier

    def peer_maps(features_of: Callable[[], torch.Tensor], chunk: int) -> Callable[[], object]:
        def run() -> object:
            maps = []
            for features in features_of()[0].flatten(1).T.split(chunk):
                features = features.float().contiguous()
                probabilities = torch.addmm(head.bias, features, head.weight.flatten(1).T).softmax(dim=1)
                au = torch.special.entr(probabilities).sum(dim=1) / np.log(len(model.classes))
                unsure = features[au >= thresholds.au]  # the split is needed only there
                split = (
                    detectors[2].predict_features(unsure) - detectors[1].predict_features(unsure)
                    if len(unsure)
                    else None
                )
                maps.append((probabilities.argmax(dim=1), au, detectors[0].predict_features(features), split))
            return maps

        return run

    def our_maps() -> object:
        return sort_pixels(fg.analyze(model, stack, drue=False), thresholds)

    for precision in ("float32", "auto") if choose_runtime("cpu").reduced else ("float32",):
        features_of = monai(precision, True)
        best = min((peer_maps(features_of, chunk) for chunk in (2048, 8192, 32768)), key=seconds)
        compare(
            "Classes, AU, EU and UAR against MONAI "
            f"({precision.replace('auto', 'bfloat16')}) and pytorch-ood",
            our_maps,
            best,
        )
    exact = fg.plan(fg.analyze(model, stack, precision="float32"))
    ours = fg.plan(fg.analyze(model, stack))
    classes = np.mean(exact.case.analysis.classes == ours.case.analysis.classes)
    print(
        f"\nAgreement with float32: classes {classes:.2%}, "
        f"categories {np.mean(exact.sorting.categories == ours.sorting.categories):.2%}"
    )


def steps_in_python(model_path: str, path: str) -> None:
    model, times, made = fg.load_model(model_path), [], {}
    fg.plan(
        fg.analyze(model, fg.read_stack(path).crop(0, 0, 40, 40))
    )  # the first call of each kernel is slow
    reviewer = Reviewer()

    def replan(**changes: object) -> None:
        settings = fg.Settings(accept_flagged=True, **changes)
        made["review"] = reviewer.plan(replace(new_case(made["analysis"]), settings=settings))

    from napari_finegrain.review.changing import new_case

    with tempfile.TemporaryDirectory() as folder:
        for step in (
            lambda: made.update(analysis=fg.analyze(model, fg.read_stack(path))),
            replan,
            lambda: replan(tau_au=0.3),
            lambda: replan(tau_au=0.3, budget="1%"),
            lambda: fg.save_review(made["review"], Path(folder) / "review"),
        ):
            times.append(seconds(step))
    print(*times)


def by_size(folder: Path, model: Path, names: list[str]) -> None:
    print(
        "\n| Python (s) | Read and analyse | Plan | After a τ move | After a budget move | Export | Analyse, "
        "s/mm² | Peak GB | Command (s) | Peak GB |\n|---|" + "---|" * 9
    )
    for name in names:
        _, peak, printed = in_a_process(
            "import speed, sys; speed.steps_in_python(*sys.argv[1:])", model, folder / f"{name}.ome.tif"
        )
        times, area = list(map(float, printed.split())), np.prod(SIZES[name]) * 0.010**2
        whole, whole_peak, _ = command(
            "analyze", model, folder / f"{name}.ome.tif", "-o", folder / name, *ACCEPT
        )
        cells = " | ".join(f"{each:.2f}" for each in times)
        print(
            f"| {name} | {cells} | {times[0] / area:.4f} | {peak:.2f} | {whole:.1f} | {whole_peak:.2f} |",
            flush=True,
        )


def fusion_alone(model: str, survey: str, hi: str) -> None:
    """By calls that release 0.1.0 has too."""
    analysis = fg.analyze(fg.load_model(model), fg.read_stack(survey))
    settings = fg.Settings(**{"accept_flagged": True} if "accept_flagged" in fg.Settings.model_fields else {})
    planning = seconds(lambda: fg.plan(analysis, settings), 2)
    print(seconds(lambda: fg.plan(analysis, settings, hi=fg.read_stack(hi))) - planning)


def against_release(folder: Path, ours: Path, theirs: Path, checkout: Path) -> None:
    """Each with its own default model and plan. The better of two turns, taken in alternation."""
    slide, biopsy, hi = (folder / f"{name}.ome.tif" for name in ("slide", "biopsy", "hi"))
    fusing = "\n".join(
        [
            "import sys, time, napari_finegrain as fg; from collections.abc import Callable",
            *map(inspect.getsource, (seconds, fusion_alone)),
            "fusion_alone(*sys.argv[1:])",
        ]
    )

    def analysed(model: Path, source: Path | None, *arguments: object) -> float:
        with tempfile.TemporaryDirectory() as output:
            flags = () if source else ACCEPT
            return command("analyze", model, *arguments, "-o", output, *flags, source=source)[0]

    jobs = {
        "A slide, from file to review folder": lambda *own: analysed(*own, slide),
        "A biopsy and its HI stack, from files to review folder": lambda *own: analysed(
            *own, biopsy, "--hi", hi
        ),
        "The fusion in that": lambda model, source: float(
            in_a_process(fusing, model, biopsy, hi, source=source)[2]
        ),
    }
    print("\n| Work | Ours (s) | The other (s) | Ratio |\n|---|---|---|---|")
    for name, job in jobs.items():
        own, other = np.min([(job(ours, None), job(theirs, checkout / "src")) for _ in range(2)], axis=0)
        print(f"| {name} | {own:.1f} | {other:.1f} | {other / own:.2f} |", flush=True)


def main() -> None:
    parts = ("peers", "sizes", "dock", "start")

    def options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--parts", nargs="*", default=parts, choices=parts)
        parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=list(SIZES))
        parser.add_argument("--release", type=Path, help="a checkout to compare with; see training_time.py")

    cohorts, runtime = Cohorts(__doc__, options), choose_runtime()
    chosen, table, trained = cohorts.arguments, cohorts.table("default", "test"), cohorts.model(seed=0)
    model = cohorts.results.resolve() / "default-seed0.finegrain"
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads, "
        f"torch {torch.__version__}, {runtime.device}, {runtime.dtype}"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size, shape in SIZES.items():
            fg.write_stack(folder / f"{size}.ome.tif", tissue(table, shape))
        if chosen.release:
            fg.write_stack(folder / "hi.ome.tif", tissue(table, SIZES["biopsy"], "hi"))
            against_release(folder, model, model.with_name("other-seed0.finegrain"), chosen.release.resolve())
        if "peers" in chosen.parts:
            against_peers(trained, tissue(table, SIZES["biopsy"]))
        if "sizes" in chosen.parts:
            by_size(folder, model, chosen.sizes)
        if "dock" in chosen.parts:
            print(
                "\n| Dock | Open (s) | Plain Labels repaint (ms) | τ_AU | τ_EU | τ_DRUE | Budget | "
                "Exact in view (s) | Exact everywhere (s) | Peak GB |\n|---|" + "---|" * 9
            )
            for size in chosen.sizes:
                program = "import dock, sys; dock.drag(*sys.argv[1:])"
                _, peak, printed = in_a_process(program, model, folder / f"{size}.ome.tif")
                print(f"| {size} | {printed} | {peak:.2f} |", flush=True)
    if "start" in chosen.parts:
        plain, ours = (
            min(float(in_a_process(f"import dock; dock.start({each})")[2]) for _ in range(3))
            for each in (False, True)
        )
        print(
            f"\nnapari starts in {plain:.2f} s, and with the dock in {ours:.2f} s: "
            f"{ours / plain - 1:+.0%}. finegrain --help takes {command('--help')[0]:.2f} s."
        )


if __name__ == "__main__":
    main()
