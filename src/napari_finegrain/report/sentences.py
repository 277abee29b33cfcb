"""A summary's figures as sentences, the same in the dock, the report and the terminal."""

from typing import Any

from ..uncertainty.categories import Category

Summary = dict[str, Any]


def alarm_sentence(summary: Summary) -> str | None:
    if not summary["unfamiliar"]:
        return None
    flagged, total = len(summary["alarm"]["regions_um"]), summary["alarm"]["regions_checked"]
    where = f" in {flagged} of {total} regions" if total > 1 else ""
    return (
        f"Unfamiliar scan{where}: {'; '.join(summary['alarm']['reasons'])}. "
        "Do not rely on the maps there until that is explained."
    )


def cost_sentence(summary: Summary) -> str:
    regions, share = sum(summary["regions"].values()), f"{summary['percent_of_hi']:.3g}% of a full scan"
    if summary["minutes"] is None:
        return (
            f"{regions} regions to re-scan, {share}. With the survey, "
            f"that costs {summary['cost']:.2f} surveys."
        )
    example = " (example times)" if summary["settings"]["instrument"]["example"] else ""
    return f"{regions} regions to re-scan in {summary['minutes']:.1f} minutes{example}, {share}."


def forecast_sentence(summary: Summary) -> str:
    forecast = summary["forecast"]
    low, high = (100 * end for end in forecast["accuracy_gain_interval"])
    return (
        f"Forecast, not measured: accuracy {100 * forecast['accuracy_gain']:+.1f} "
        f"points ({low:.1f} to {high:.1f}), "
        f"certain tissue {100 * forecast['certainty_gain']:+.0f} points. "
        f"A budget above {forecast['enough_budget_percent']:.2g}% buys little more."
    )


def plan_sentences(summary: Summary) -> list[str]:
    return [
        cost_sentence(summary),
        forecast_sentence(summary),
        *filter(None, [summary["forecast"]["advice"]]),
    ]


def rescan_sentences(summary: Summary) -> list[str]:
    if not (rescans := summary["rescans"]):
        return []
    sentences = ["Re-scans: " + ", ".join(f"{n} {status}" for status, n in rescans["counts"].items()) + "."]
    sentences += [
        f"Round {own['round']} matches the survey at {own['match']:.2f}, after a stage drift of "
        f"{own['drift_x_um']:.0f}, {own['drift_y_um']:.0f} µm."
        for own in rescans["rounds"]
        if own["match"] is not None
    ]
    return sentences + [
        f"Repeat {row['region'] or row['file']}: {row['reason']}." for row in rescans["repeat"]
    ]


def outcome_sentences(summary: Summary) -> list[str]:
    shares = ", ".join(f"{c.meaning.lower()} {summary['fractions'][c.name]:.0%}" for c in Category)
    plan = rescan_sentences(summary) or plan_sentences(summary)
    return list(filter(None, [alarm_sentence(summary), *summary["notes"], f"Tissue: {shares}.", *plan]))
