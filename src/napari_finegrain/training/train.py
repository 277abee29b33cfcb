"""From a cores table to a model."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import check_writable, refuse_to_replace
from ..io.cores_table import CoresTable, read_cores
from ..model.file import save_model
from ..model.trained import MixedCard, ModeCard, Model, ModelCard
from ..networks.rescan_network.network import MixedScanNetwork
from ..networks.runtime import choose_runtime, computing_on
from ..networks.unet import AttentionUNet
from ..simulation.cohort import SIMULATED_NOTE
from ..uncertainty.blind import CalibrationSet
from ..uncertainty.thresholds import familiar_limit
from .calibration.any_mix import calibrate_any_mix
from .calibration.calibrate import ModeTrial, Run, Samples, at_spots, stratified_spots
from .calibration.each_mode import calibrate_each_mode
from .calibration.planned_shares import with_offers_reach
from .context import TrainingContext
from .damage import train_damage_check
from .data import infrared
from .data.checking import check_cores
from .data.fields import Field, ScanCache, class_counts
from .data.ladder import build_ladder
from .data.levelling import level_fields
from .data.reading import open_readers, read_fields, read_real_scans, scan_mode
from .data.split import hold_out
from .networks.familiarity import alarm_factor, train_decoders, unfamiliarity
from .networks.rescan_network import MixedRuns, train_mixed
from .networks.segmenters import add_stand_ins, train_segmenter
from .recipe import TrainOptions, first_teacher, mixed_recipe, recipe_for
from .survey_design.design import with_chosen_survey

OnLoss = Callable[[str, float], None]  # the network's name, and one step's loss

_CALIBRATION_FIELDS = 32
_SMALL_STEPS = 500  # for each DRUE decoder and gain regressor
_ALARM_STEPS = 2000
_AS_IN_OH = (
    "As in Oh's recipe, the thresholds come from training pixels, so they and the forecasts are too hopeful."
)
_QUICK_SPEEDUP = 4  # the quick preset divides the fields and the steps above by this
_SPARSE = 0.5  # annotation that covers less of the tissue is taken to leave out the borders
_MASK_WARNING = 0.05  # the card notes a class that loses a larger share to the tissue mask


def train(
    cores: str | Path,
    output: str | Path | None = None,
    options: TrainOptions = TrainOptions(),  # noqa: B008 (frozen)
    *,
    progress: Progress = silent,
    on_loss: OnLoss | None = None,
    on_note: Callable[[str], object] = warnings.warn,
) -> Model:
    """Train a model on a table of annotated cores, and calibrate it on held-out patients.

    Parameters
    ----------
    cores : path
        A cores table with `hi` and `labels` columns.
    output : path, optional
        The model file, which is replaced only once all has gone well.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.
    on_loss : callable, optional
        Called with a network's name and one step's loss.
    on_note : callable, optional
        Called with each remark about a core, such as an offset that was corrected. They are warnings if not.

    Returns
    -------
    Model

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> cores = fg.write_cohort("cohort", range(3), side=24)
    >>> model = fg.train(cores, "new.finegrain", fg.TrainOptions(steps=5, modes=()))  # too few to use
    >>> [mode.name for mode in model.modes]
    ['LI', 'HI']
    """
    with computing_on(options.device):
        return _train(cores, output, options, progress, on_loss, on_note)


def _train(
    cores: str | Path,
    output: str | Path | None,
    options: TrainOptions,
    progress: Progress,
    on_loss: OnLoss | None,
    on_note: Callable[[str], object],
) -> Model:
    table = read_cores(Path(cores), need=("hi", "labels"))
    if output is not None:
        _check_output(Path(output), table)
    runtime = choose_runtime(options.device)
    cache = ScanCache()
    options = with_chosen_survey(table, options, part(progress, 0, 0, "Choosing the survey"))
    readers, li, hi, classes = open_readers(table, options, part(progress, 0, 0.005))
    for note in check_cores(readers, li, hi, table.path.name, part(progress, 0.005, 0.01)):
        on_note(note)
    fields = read_fields(readers, cache, part(progress, 0.01, 0.015))
    if np.count_nonzero(sum(class_counts(field.labels, len(classes)) for field in fields)) < 2:
        raise FinegrainError(
            f"The annotations of {table.path.name} hold fewer than two classes. Annotate more."
        )

    training, held_out, split_note = hold_out(fields, len(classes), options.seed)
    if options.preset == "paper":
        training = list(fields)
        held_out = []
        split_note = _AS_IN_OH
    is_ir = infrared.is_infrared(training, hi, readers[0].core.hi.signal, options)
    real_modes = [scan_mode(scan, li, hi) for reader in readers for scan in reader.core.scans]
    modes = read_real_scans(fields, readers, build_ladder(li, hi, real_modes, training, options), cache)
    li_preprocessing = infrared.fit_mode(training, modes, 0, is_ir, options)
    usual_levels = level_fields(fields, modes, li_preprocessing)
    tissue_level = infrared.tissue_level(training, li_preprocessing, options)
    masked_share = infrared.apply_mask(fields, li_preprocessing, tissue_level, len(classes))
    training = [field for field in training if field.labels.any()]
    held_out = [field for field in held_out if field.labels.any()]
    if not training:
        raise FinegrainError("The tissue mask leaves too little annotated tissue. Lower --tissue-level.")
    preprocessing = [infrared.fit_mode(training, modes, mode, is_ir, options) for mode in range(len(modes))]
    rng = np.random.default_rng(options.seed)
    context = TrainingContext(
        modes, preprocessing, len(classes), options.coarse_sampling, runtime, rng, usual_levels
    )

    with torch.random.fork_rng(devices=[]):
        # Only the CPU's generator is seeded, and its state is put back afterwards.
        torch.default_generator.manual_seed(options.seed)
        networks = _train_networks(context, training, fields, options, part(progress, 0.02, 0.6), on_loss)
        model = _calibrated(
            context, networks, classes, training, held_out, options, part(progress, 0.6, 0.98)
        )
    card = replace(
        model.card,
        simulated=options.simulated or table.path.with_name(SIMULATED_NOTE).exists(),
        tissue_level=tissue_level,
        masked_share=tuple(masked_share.tolist()),
        fingerprints=tuple(sorted(reader.fingerprint() for reader in readers)),
    )
    model = replace(model, card=replace(card, notes=_notes(card, training, split_note)))
    held_out_cores = sorted({field.core for field in held_out})
    unseen = [readers[core] for core in held_out_cores]
    model = with_offers_reach(model, unseen, runtime, part(progress, 0.98, 1))
    if output is not None:
        save_model(model, output)
    return model


def _check_output(output: Path, table: CoresTable) -> None:
    inputs: list[Path | None] = [table.path, table.path.with_name("classes.csv")]
    for core in table.cores:
        inputs += [core.li, core.hi, core.labels, core.stain, *core.scans]
    refuse_to_replace([output], inputs)
    check_writable(output)


def _train_networks(
    context: TrainingContext,
    training: Sequence[Field],
    fields: Sequence[Field],
    options: TrainOptions,
    progress: Progress,
    on_loss: OnLoss | None,
) -> list[AttentionUNet]:
    """Train the networks, and return them with the survey's first.

    HI is learned before the others, because its answers stand in for their missing labels.
    """
    last = len(context.modes) - 1
    networks = dict[int, AttentionUNet]()
    recipes = [recipe_for(mode.scale, options, is_li=index == 0) for index, mode in enumerate(context.modes)]
    if options.preset == "paper":
        order = [(mode, recipes[mode]) for mode in (last, *range(last))]
    else:
        order = [(last, mixed_recipe(options)), (0, recipes[0])]
    labelled = sum(np.count_nonzero(field.labels) for field in training) / context.modes[-1].scale ** 2
    if labelled < _SPARSE * sum(np.count_nonzero(field.tissue) for field in training):
        order.insert(0, (last, first_teacher(options)))
    edges = np.cumsum([0, *(recipe.effort for _, recipe in order)])
    for turn, (mode, recipe) in enumerate(order):
        name = "re-scans" if recipe.any_mix else context.modes[mode].name
        stage = part(progress, edges[turn] / edges[-1], edges[turn + 1] / edges[-1], f"Training {name}")
        report = partial(on_loss, name) if on_loss else None
        learning = part(stage, 0, 0.95)
        teacher: Run
        if recipe.any_mix:
            mixed = train_mixed(context, training, recipe, learning, report)
            networks[mode] = mixed
            teacher = MixedRuns(context, mixed, keep=False).uniform
        else:
            networks[mode] = train_segmenter(context, training, mode, recipe, learning, report)
            teacher = partial(context.segment, networks[mode], mode=mode)
        if mode == last:
            # Held-out tissue keeps the first answers: judged by its own, HI would seem never to be wrong.
            to_label = fields if turn == 0 else training
            add_stand_ins(context, teacher, to_label, part(stage, 0.95, 1))
    return [networks[mode] for mode in sorted(networks)]


def _calibrated(
    context: TrainingContext,
    networks: Sequence[AttentionUNet],
    classes: tuple[TissueClass, ...],
    training: Sequence[Field],
    held_out: Sequence[Field],
    options: TrainOptions,
    progress: Progress,
) -> Model:
    speedup = _QUICK_SPEEDUP if options.preset == "quick" else 1
    steps = min(options.steps or _SMALL_STEPS // speedup, _SMALL_STEPS)
    most_fields = _CALIBRATION_FIELDS // speedup + 8
    seen = infrared.sample_of(training, most_fields)
    unseen = infrared.sample_of(held_out or training, most_fields)
    seen_spots = stratified_spots(seen, 4 * options.calibration_pixels, context.rng)
    spots = stratified_spots(unseen, options.calibration_pixels, context.rng)
    if options.preset == "paper":  # Oh has one set of pixels for the distances and the thresholds
        seen_spots = spots
    samples = Samples(seen, seen_spots, unseen, spots)
    stage = part(progress, 0, 0.42)
    if isinstance(networks[-1], MixedScanNetwork):
        wants_offers = options.modes is None and options.instrument is None
        calibrated = calibrate_any_mix(
            networks[0], MixedRuns(context, networks[-1]), samples, steps, wants_offers, stage
        )
    else:
        calibrated = calibrate_each_mode(context, networks, samples, steps, stage)
    trials = calibrated.trials
    survey = calibrated.segmenters[0]

    decoders = train_decoders(
        context, networks[0], training, steps, part(progress, 0.42, 0.46, "Training DRUE")
    )
    all_fields = list(dict.fromkeys([*training, *held_out]))
    alarm_steps = _ALARM_STEPS // speedup
    if options.steps:
        alarm_steps = min(math.ceil(options.steps / 2), _ALARM_STEPS)
    damage = train_damage_check(
        context, all_fields, alarm_steps, part(progress, 0.46, 1, "Training the alarm")
    )
    eu_maps = []
    drue_maps = []
    drue_on_tissue = []
    for field in unseen:
        eu, drue = unfamiliarity(context, survey.network, survey.eu_distance, decoders, field)
        eu_maps.append(eu)
        drue_maps.append(drue)
        drue_on_tissue.append(drue[field.tissue])
    tau_drue = familiar_limit(np.concatenate(drue_on_tissue))

    cards = [
        ModeCard(
            context.modes[mode],
            context.preprocessing[mode],
            networks[min(mode, len(networks) - 1)].widths,
            trial.tau_eu,
            trial.tau_au,
            trial.survey_tau_au,
            calibrated.limits[mode],
            trial.f1 if held_out else (None,) * context.classes,
            calibrated.forecast_errors[mode],
            trial.reach if held_out else None,
        )
        for mode, trial in enumerate(trials)
    ]

    def sampled(maps: Sequence[Array]) -> Array:
        by_field = zip(maps, spots, unseen, strict=True)
        return np.concatenate(
            [at_spots(values, field_spots, field) for values, field_spots, field in by_field]
        )

    labels = sampled([field.targets for field in unseen]) - 1
    counts = sum(class_counts(field.targets, context.classes) for field in all_fields)
    card = ModelCard(
        classes,
        tuple(cards),
        context.sampling,
        options.preset,
        options.seed,
        simulated=False,
        tau_drue=tau_drue,
        tissue_level=None,
        prevalence=tuple(np.divide(counts, np.sum(counts)).tolist()),
        spectra=_class_means(all_fields, context.classes),
        masked_share=(),
        training_cores=len({field.core for field in training}),
        held_out_cores=len({field.core for field in held_out}),
        patients=len({field.patient for field in all_fields}),
        fingerprints=(),
        notes=(),
        usual_levels=context.usual_levels,
        alarm_eu=alarm_factor(eu_maps, unseen, trials[0].tau_eu),
        alarm_drue=alarm_factor(drue_maps, unseen, tau_drue),
        mixed=calibrated.mixed,
        held_out_tissue=_median_tissue(held_out),
    )
    return Model(
        card,
        tuple(calibrated.segmenters),
        decoders,
        _calibration_set(trials, card.mixed or cards[-1], labels, sampled(drue_maps)),
        damage,
    )


def _calibration_set(
    trials: Sequence[ModeTrial], hi: MixedCard | ModeCard, labels: Array, drue: Array
) -> CalibrationSet:
    rows = {name: np.stack([trial.at_spots[name] for trial in trials]) for name in trials[0].at_spots}
    certain = (rows["eu"][-1] < hi.tau_eu) & (rows["au"][-1] < hi.tau_au)
    features = rows["features"].astype(np.float16)
    return CalibrationSet(labels, features, rows["eu"], rows["au"], rows["correct"], drue, certain)


def _median_tissue(fields: Sequence[Field]) -> float:
    by_core = np.bincount([field.core for field in fields], [field.tissue.sum() for field in fields])
    return float(np.median(by_core[by_core > 0])) if by_core.any() else 0.0


def _class_means(fields: Sequence[Field], classes: int) -> tuple[tuple[float | None, ...], ...]:
    fields = infrared.sample_of(fields)
    values, labels = infrared.labelled_pixels(fields, [field.li for field in fields])
    means: list[tuple[float | None, ...]] = []
    for label in range(1, classes + 1):
        pixels = values[:, labels == label]
        if pixels.size:
            means.append(tuple(pixels.mean(axis=1).tolist()))
        else:
            means.append((None,) * len(values))
    return tuple(means)


def _notes(card: ModelCard, training: Sequence[Field], split_note: str | None) -> tuple[str, ...]:
    notes = [split_note] if split_note else []
    trained = sum(class_counts(field.labels, len(card.classes)) for field in training)
    for tissue_class, count, masked in zip(card.classes, np.asarray(trained), card.masked_share, strict=True):
        if not count:
            notes.append(f"No training core has {tissue_class.name}, so the model cannot find it.")
        if masked > _MASK_WARNING:
            notes.append(f"The tissue mask removed {masked:.0%} of the annotated {tissue_class.name}.")
    if any(
        field.stand_ins is not None and np.mean(field.stand_ins != field.labels) > 0.05 for field in training
    ):
        notes.append(
            "Unannotated tissue was model-labelled for training. The scores use real labels only, and are "
            "too hopeful if those leave out the borders."
        )
    return tuple(notes)
