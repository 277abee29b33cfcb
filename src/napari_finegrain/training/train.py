"""From a cores table to a model."""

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
from ..io.cores_table import read_cores
from ..model.file import save_model
from ..model.trained import ModeCard, Model, ModelCard, Segmenter
from ..networks.runtime import choose_runtime
from ..networks.unet import AttentionUNet
from ..simulation.cohort import SIMULATED_NOTE
from ..uncertainty.blind import CalibrationSet
from ..uncertainty.thresholds import familiar_limit
from . import infrared
from .calibrate import ModeTrial, at_spots, fit_eu_distance, stratified_spots, try_mode
from .checking import check_cores
from .damage import train_damage_check
from .familiarity import alarm_factor, train_decoders, unfamiliarity
from .fields import Field, ScanCache
from .gain import fit_gain
from .ladder import build_ladder
from .levelling import level_fields
from .reading import open_readers, read_fields, read_real_scans, scan_mode
from .recipe import TrainOptions, first_teacher, recipe_for
from .segmenters import TrainingContext, add_stand_ins, train_segmenter
from .split import hold_out

OnLoss = Callable[[str, float], None]  # the mode's name, and one step's loss

_CALIBRATION_FIELDS = 32
_SMALL_STEPS = 500  # for each DRUE decoder and gain regressor
_ALARM_STEPS = 2000
_SPARSE = 0.5  # annotation that covers less of the tissue is taken to leave out the borders
_MASK_WARNING = 0.05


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
        Called with a mode's name and one step's loss.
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
    table = read_cores(Path(cores), need=("hi", "labels"))
    if output is not None:
        files = [path for core in table.cores for path in (core.li, core.hi, core.labels, *core.scans)]
        refuse_to_replace([Path(output)], [table.path, table.path.with_name("classes.csv"), *files])
        check_writable(Path(output))
    runtime, cache = choose_runtime(options.device), ScanCache()
    readers, li, hi, classes = open_readers(table, options, part(progress, 0, 0.005))
    for note in check_cores(readers, li, hi, table.path.name, part(progress, 0.005, 0.01)):
        on_note(note)
    fields = read_fields(readers, cache, part(progress, 0.01, 0.015))
    if len({int(k) for field in fields for k in np.flatnonzero(np.bincount(field.labels.ravel()))} - {0}) < 2:
        raise FinegrainError(
            f"The annotations of {table.path.name} hold fewer than two classes. Annotate more."
        )

    training, held_out, split_note = hold_out(fields, len(classes), options.seed)
    is_ir = infrared.is_infrared(training, hi, readers[0].core.hi.signal, options)
    real = [scan_mode(scan, li, hi) for reader in readers for scan in reader.core.scans]
    modes = read_real_scans(fields, readers, build_ladder(li, hi, real, training, options), cache)
    li_steps = infrared.fit_mode(training, modes, 0, is_ir, options)
    usual = level_fields(fields, modes, li_steps)
    level = infrared.tissue_level(training, li_steps, options)
    masked = infrared.apply_mask(fields, li_steps, level, len(classes))
    training, held_out = ([field for field in each if field.labels.any()] for each in (training, held_out))
    if not training:
        raise FinegrainError("The tissue mask leaves too little annotated tissue. Lower --tissue-level.")
    steps = [infrared.fit_mode(training, modes, k, is_ir, options) for k in range(len(modes))]
    rng = np.random.default_rng(options.seed)
    context = TrainingContext(modes, steps, len(classes), options.coarse_sampling, runtime, rng, usual)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)  # the CPU's alone, which is put back after
        networks = _train_networks(context, training, fields, options, part(progress, 0.02, 0.65), on_loss)
        model = _calibrated(context, networks, classes, training, held_out, options, part(progress, 0.65, 1))
    card = replace(
        model.card,
        simulated=options.simulated or table.path.with_name(SIMULATED_NOTE).exists(),
        tissue_level=level,
        masked_share=tuple(masked.tolist()),
        fingerprints=tuple(sorted(reader.fingerprint() for reader in readers)),
    )
    model = replace(model, card=replace(card, notes=_notes(card, training, split_note)))
    if output is not None:
        save_model(model, output)
    return model


def _train_networks(
    context: TrainingContext,
    training: Sequence[Field],
    fields: Sequence[Field],
    options: TrainOptions,
    progress: Progress,
    on_loss: OnLoss | None,
) -> list[AttentionUNet]:
    """HI goes first: its answers stand in for the labels that the other modes lack."""
    last, networks = len(context.modes) - 1, {}
    recipes = [
        recipe_for(mode.scale, options, is_li=k == 0, is_hi=k == last) for k, mode in enumerate(context.modes)
    ]
    labelled = sum(np.count_nonzero(field.labels) for field in training) / context.modes[-1].scale ** 2
    sparse = bool(labelled < _SPARSE * sum(np.count_nonzero(field.tissue) for field in training))
    order = [(k, recipes[k]) for k in (last, *range(last))]
    if sparse:
        order.insert(0, (last, first_teacher(options)))
    edges = np.cumsum([0, *(recipe.effort for _, recipe in order)])
    for turn, (k, recipe) in enumerate(order):
        name = context.modes[k].name
        own = part(progress, edges[turn] / edges[-1], edges[turn + 1] / edges[-1], f"Training {name}")
        report = partial(on_loss, name) if on_loss else None
        networks[k] = train_segmenter(context, training, k, recipe, part(own, 0, 0.95), report)
        if k == last:
            # Held-out tissue keeps the first answers: judged by its own, HI would seem never to be wrong.
            add_stand_ins(context, networks[k], training if turn else fields, part(own, 0.95, 1))
    return [networks[k] for k in range(last + 1)]


def _calibrated(
    context: TrainingContext,
    networks: Sequence[AttentionUNet],
    classes: tuple[TissueClass, ...],
    training: Sequence[Field],
    held_out: Sequence[Field],
    options: TrainOptions,
    progress: Progress,
) -> Model:
    count, steps = len(networks), min(options.steps or _SMALL_STEPS, _SMALL_STEPS)
    seen, unseen = (
        infrared.sample_of(each, _CALIBRATION_FIELDS + 8) for each in (training, held_out or training)
    )
    seen_spots = stratified_spots(seen, 4 * options.calibration_pixels, context.rng)
    spots = stratified_spots(unseen, options.calibration_pixels, context.rng)
    eu_distances, trials = [], []
    edges = 0.5 * np.cumsum([0, *(10 + mode.scale**2 for mode in context.modes)], dtype=float)
    edges *= 0.3 / edges[-1]
    for k, network in enumerate(networks):
        own = part(progress, edges[k], edges[k + 1], "Calibrating")
        eu_distances.append(fit_eu_distance(context, network, k, seen, seen_spots, part(own, 0, 0.3)))
        trials.append(try_mode(context, network, eu_distances[k], k, unseen, spots, part(own, 0.3, 1)))

    decoders = train_decoders(
        context, networks[0], training, steps, part(progress, 0.3, 0.42, "Training DRUE")
    )
    everyone = list(dict.fromkeys([*training, *held_out]))
    alarm_steps = min(-(-options.steps // 2), _ALARM_STEPS) if options.steps else _ALARM_STEPS
    damage = train_damage_check(
        context, everyone, alarm_steps, part(progress, 0.42, 0.81, "Training the alarm")
    )
    eu, drue = zip(
        *(unfamiliarity(context, networks[0], eu_distances[0], decoders, f) for f in unseen), strict=True
    )
    tau_drue = familiar_limit(np.concatenate([own[f.tissue] for own, f in zip(drue, unseen, strict=True)]))

    shares = np.concatenate(
        [context.shares(f.targets, f.tissue.shape, 1)[:, f.tissue] for f in unseen], axis=1
    )
    cores = np.concatenate([np.full(np.count_nonzero(field.tissue), field.core) for field in unseen])
    segmenters, cards = [], []
    for k, (network, trial) in enumerate(zip(networks, trials, strict=True)):
        own = part(progress, 0.81 + 0.19 * k / count, 0.81 + 0.19 * (k + 1) / count, "Learning the gains")
        regressor, error = fit_gain(k, trials, shares, cores, steps if k == 0 else -(-steps // 2), own)
        segmenters.append(Segmenter(network, eu_distances[k], regressor))
        f1 = trial.f1 if held_out else (None,) * context.classes
        facts = trial.tau_eu, trial.tau_au, trial.survey_tau_au, trial.limits, f1, error
        cards.append(ModeCard(context.modes[k], context.preprocessing[k], network.widths, *facts))

    def sampled(maps: Sequence[Array]) -> Array:
        return np.concatenate([at_spots(*each) for each in zip(maps, spots, unseen, strict=True)])

    labels = sampled([f.targets for f in unseen]) - 1
    counts = sum(np.bincount(field.targets.ravel(), minlength=context.classes + 1)[1:] for field in everyone)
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
        spectra=_class_means(everyone, context.classes),
        masked_share=(),
        training_cores=len({field.core for field in training}),
        held_out_cores=len({field.core for field in held_out}),
        patients=len({field.patient for field in everyone}),
        fingerprints=(),
        notes=(),
        usual_levels=context.usual_levels,
        alarm_eu=alarm_factor(eu, unseen, trials[0].tau_eu),
        alarm_drue=alarm_factor(drue, unseen, tau_drue),
    )
    return Model(card, tuple(segmenters), decoders, _calibration_set(trials, labels, sampled(drue)), damage)


def _calibration_set(trials: Sequence[ModeTrial], labels: Array, drue: Array) -> CalibrationSet:
    rows = {name: np.stack([trial.at_spots[name] for trial in trials]) for name in trials[0].at_spots}
    certain = (rows["eu"][-1] < trials[-1].tau_eu) & (rows["au"][-1] < trials[-1].tau_au)
    features = rows["features"].astype(np.float16)
    return CalibrationSet(labels, features, rows["eu"], rows["au"], rows["correct"], drue, certain)


def _class_means(fields: Sequence[Field], classes: int) -> tuple[tuple[float | None, ...], ...]:
    fields = infrared.sample_of(fields)
    values, labels = infrared.labelled_pixels(fields, [field.li for field in fields])
    groups = (values[:, labels == k + 1] for k in range(classes))
    return tuple(tuple(each.mean(axis=1).tolist()) if each.size else (None,) * len(each) for each in groups)


def _notes(card: ModelCard, training: Sequence[Field], split_note: str | None) -> tuple[str, ...]:
    notes = [split_note] if split_note else []
    trained = sum(
        np.bincount(field.labels.ravel(), minlength=len(card.classes) + 1)[1:] for field in training
    )
    for entry, count, masked in zip(card.classes, np.asarray(trained), card.masked_share, strict=True):
        if not count:
            notes.append(f"No training core has {entry.name}, so the model cannot find it.")
        if masked > _MASK_WARNING:
            notes.append(f"The tissue mask removed {masked:.0%} of the annotated {entry.name}.")
    if any(
        field.stand_ins is not None and np.mean(field.stand_ins != field.labels) > 0.05 for field in training
    ):
        notes.append(
            "Unannotated tissue was model-labelled for training. The scores use real labels only, and are "
            "too hopeful if those leave out the borders."
        )
    return tuple(notes)
