"""The model card, in words."""

from typing import Any

from ..core.bands import band_names
from ..core.words import counted
from ..model.caveats import model_caveats
from ..model.trained import Model


def card_facts(model: Model) -> list[str]:
    card = model.card
    steps = model.card.modes[0].preprocessing
    corrections = []
    if card.usual_levels:
        corrections.append("levelling by each scan's bare slide and thickness")
    if steps.anchors:
        corrections.append("baseline correction")
    if steps.amide is not None:
        corrections.append("Amide I normalisation")
    facts = model_caveats(model)
    held_out = f"calibrated on {card.held_out_cores}" if card.held_out_cores else "held none out"
    facts += [
        f"Survey (LI): {band_names(model.li.bands)} at {model.li.pixel_um:.4g} µm.",
        f"Full scan (HI): {band_names(model.hi.bands)} at {model.hi.pixel_um:.4g} µm.",
        f"Trained on {counted(card.training_cores, 'core')} and {held_out}, from "
        f"{counted(card.patients, 'patient')} (preset {card.preset}, seed {card.seed}).",
        f"Preprocessing: {', '.join([*corrections, 'standardisation'])}.",
    ]
    if scales := model.rescan_networks.learned_scales:
        sizes = ", ".join(f"{model.li.pixel_um / scale:.3g}" for scale in scales)
        facts.append(f"One network takes re-scans of any HI bands, and has learned pixels of {sizes} µm.")
    if card.tissue_level is not None:
        removed = (
            f"{share:.1%} of {entry.name}"
            for entry, share in zip(card.classes, card.masked_share, strict=True)
        )
        facts.append(
            f"Amide I under {card.tissue_level:.3g} is bare slide. That removed {', '.join(removed)}."
        )
    if simulated := [mode.name for mode in model.modes if mode.simulated]:
        how = "averaging" if card.sampling == "average" else "sparse sampling"
        facts.append(f"Only simulated from HI, by {how}: {', '.join(simulated)}.")
    return [*facts, *card.notes]


def card_table(model: Model) -> tuple[list[str], list[list[str]]]:
    """Return a header and rows of held-out F1 in percent, with classes down and modes across."""

    def percent(value: float | None) -> str:
        return "–" if value is None else f"{100 * value:.0f}"

    modes = model.card.modes
    header = ["F1 (%)", *(mode.name for mode in model.modes)]
    rows = []
    for position, entry in enumerate(model.classes):
        rows.append([entry.name, *(percent(mode.f1[position]) for mode in modes)])
    rows.append(["mean", *(percent(mode.macro_f1) for mode in modes)])
    return header, rows


def card_summary(model: Model) -> dict[str, Any]:
    return {
        "li_bands": model.li.bands,
        "li_pixel_um": model.li.pixel_um,
        "hi_bands": model.hi.bands,
        "hi_pixel_um": model.hi.pixel_um,
        "classes": [entry.name for entry in model.classes],
        "any_mix": bool(model.rescan_networks.learned_scales),
        "modes": [
            {"name": mode.name, "bands": mode.bands, "pixel_um": mode.pixel_um} for mode in model.offers
        ],
    }
