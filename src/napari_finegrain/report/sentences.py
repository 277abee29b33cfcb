"""A summary's figures as sentences, the same in the dock, the report and the terminal."""

from collections import Counter
from collections.abc import Sequence

from ..core.words import counted
from ..review.marks import Action
from ..uncertainty.thresholds import Category
from .measures import Measure, estimate
from .summary import RoundCounts, Summary

_MOST_NAMED = 5


def alarm_sentence(summary: Summary) -> str | None:
    if not summary.unfamiliar:
        return None
    alarm = summary.alarm
    areas = summary.other_areas_mm2
    causes = (f"{reason}. {advice}" for reason, advice in zip(alarm.reasons, alarm.advice, strict=True))
    sentences = [f"Alarm: {' Also, '.join(causes)}"]
    if areas.missing:
        sentences.append(f"{areas.missing:.2g} mm² is missing.")
    if areas.flagged:
        share = areas.flagged / areas.tissue
        flagged = "All the tissue" if share == 1 else f"{areas.flagged:.2g} mm², {share:.0%} of the tissue,"
        if summary.settings.accept_flagged:
            sentences.append(f"{flagged} was flagged, and has been accepted as sound.")
        else:
            sentences.append(f"{flagged} is flagged: it counts as unfamiliar, and in no class's area.")
    return " ".join(sentences)


def cost_sentence(summary: Summary) -> str:
    share = f"{summary.percent_of_hi:.3g}% of a full scan"
    regions = _regions_words(summary)
    if summary.minutes is None:
        sentence = f"{regions}, {share}. In all, that is {summary.cost:.2f} times the survey alone."
    else:
        instrument = summary.settings.instrument
        example = " (example times)" if instrument and instrument.example else ""
        sentence = f"{regions} in {summary.minutes:.1f} minutes{example}, {share}."
    return " ".join([sentence, *_round_sentences(summary.rounds)])


def _regions_words(summary: Summary) -> str:
    planned = sum(summary.regions.values())
    back = planned - len(summary.rescans.to_scan) if summary.rescans else 0
    if not back:
        return f"{counted(planned, 'region')} to re-scan"
    if back == planned:
        return f"{counted(planned, 'region')} re-scanned"
    return f"{back:,} of {counted(planned, 'region')} re-scanned"


def _round_sentences(rounds: RoundCounts) -> list[str]:
    sentences = []
    if rounds.planned > 1:
        sentences.append(f"That is {rounds.planned} rounds, each planned from the simulated one before.")
    if rounds.earlier:
        earlier = counted(rounds.earlier, "earlier round")
        sentences.append(f"The budget also paid {rounds.earlier_percent_of_hi:.3g}% for {earlier}.")
    if rounds.left:
        more = counted(rounds.left, "more round")
        sentences.append(f"The rest of the budget is kept for {more}, planned when these come back.")
    return sentences


def forecast_sentence(summary: Summary) -> str:
    forecast = summary.forecast
    percent = forecast.enough_budget_percent
    if not percent and not forecast.accuracy_gain:
        if summary.other_areas_mm2.flagged and summary.fractions["UE"] == 1:
            return "No re-scan is forecast, since all the tissue is flagged."
        return "Forecast, not measured: at these thresholds, no re-scan would help."
    low, high = (100 * end for end in forecast.accuracy_gain_interval)
    minutes = forecast.enough_budget_minutes
    enough = f"{percent:.2g}%" if minutes is None else f"{minutes:.1f} minutes"
    return (
        f"Forecast, not measured: accuracy {100 * forecast.accuracy_gain:+.1f} points "
        f"({low:.1f} to {high:.1f}), certain tissue {100 * forecast.certainty_gain:+.0f} points. "
        f"A budget above {enough} buys little more."
    )


def plan_sentences(summary: Summary) -> list[str]:
    sentences = [cost_sentence(summary), forecast_sentence(summary)]
    if summary.forecast.advice:
        sentences.append(summary.forecast.advice)
    return sentences


def rescan_sentences(summary: Summary) -> list[str]:
    rescans = summary.rescans
    if not rescans:
        return []
    counts = ", ".join(f"{count} {status}" for status, count in rescans.counts.items())
    sentences = [f"Re-scans: {counts}."]
    sentences += [
        f"Round {fit.round} matches the survey at {fit.match:.2f}, after a stage drift of "
        f"{fit.drift_x_um:.0f}, {fit.drift_y_um:.0f} µm."
        for fit in rescans.rounds
        if fit.match is not None
    ]
    if corrected := rescans.corrected:
        usual, _ = Counter(correction["for"] for correction in corrected).most_common(1)[0]
        files = counted(len(corrected), "file")
        sentences.append(f"{files} differed from the survey and had that corrected, most often {usual}.")
    sentences += [f"Repeat {row.region or row.file}: {row.reason}." for row in rescans.repeat[:_MOST_NAMED]]
    if len(rescans.repeat) > _MOST_NAMED:
        sentences.append("rescans.csv lists the rest.")
    return sentences


def outcome_sentences(summary: Summary) -> list[str]:
    def shares(fractions: dict[str, float]) -> str:
        return ", ".join(
            f"{category.meaning.lower()} {fractions[category.name]:.0%}" for category in Category
        )

    alarm = alarm_sentence(summary)
    sentences = [alarm] if alarm else []
    sentences += [*summary.notes, f"Tissue in the survey: {shares(summary.fractions)}."]
    if after := summary.current.after:
        sentences.append(f"After {after}: {shares(summary.current.fractions)}.")
    sentences += rescan_sentences(summary)
    is_begun = summary.rescans and len(summary.rescans.to_scan) < sum(summary.regions.values())
    return sentences if is_begun else sentences + plan_sentences(summary)


def diagnosis_source(summary: Summary) -> str:
    source = f"fused with {summary.fused_from}" if summary.fused_from else "from the survey"
    areas = summary.other_areas_mm2
    if areas.relabelled or areas.excluded:
        source += " (with the pathologist's marks)"
    return source


def class_shares(summary: Summary) -> dict[str, float | None]:
    """Return each class's share of the reviewed map, or None if the model may be unable to find it."""
    areas = summary.areas_mm2.reviewed
    total = sum(area or 0 for area in areas.values())
    return {name: area / total if area is not None and total else None for name, area in areas.items()}


def agreement_sentence(summary: Summary) -> str:
    agreement = summary.agreement
    if not agreement:
        return ""
    shares = f"{agreement.survey:.0%} from the survey"
    if agreement.fused is not None:
        shares += f", and {agreement.fused:.0%} after {summary.fused_from}"
    return f"Agreement with the annotation's {agreement.annotated_mm2:.2g} mm²: {shares}."


def _interval_sentence(summary: Summary, classes: Sequence[str]) -> str:
    if why := summary.share_margins.why_none:
        return f"These shares have no interval, because {why}."
    estimates = {name: estimate(Measure(name, (name,)), [summary]) for name in classes}
    listed = [f"{name} {share.low:.1f}% to {share.high:.1f}%" for name, share in estimates.items()]
    return f"The 90% intervals: {', '.join(listed)}."


def conclusion_sentences(summary: Summary) -> list[str]:
    shares = {name: share for name, share in class_shares(summary).items() if share}
    if not shares:
        return ["No tissue has been given a class."]
    total = sum(area or 0 for area in summary.areas_mm2.reviewed.values())
    ranked = sorted(shares, key=lambda name: -shares[name])
    listed = [f"{name} {shares[name]:.0%}" if shares[name] >= 0.01 else f"{name} under 1%" for name in ranked]
    doubt = summary.current.fractions
    unjudged = summary.unjudged
    sentences = [
        f"The diagnosis {diagnosis_source(summary)} covers {total:.2g} mm²: {', '.join(listed)}.",
        _interval_sentence(summary, ranked),
        f"The model is certain of {doubt['C']:.0%} of the tissue.",
        f"Another scan should help with {doubt['UAR']:.0%}.",
        f"Not yet judged by a pathologist: {unjudged['UAI']:.0%} that stays in doubt, "
        f"and {unjudged['UE']:.0%} that is unfamiliar.",
        agreement_sentence(summary),
    ]
    return list(filter(None, sentences))


def marking_sentence(record: Sequence[Action]) -> str:
    by_author: dict[str, list[str]] = {}
    for action in record:
        by_author.setdefault(action.author, []).append(action.time[:10])
    parts = [
        f"{counted(len(days), 'mark')} by {author}, the last on {max(days)}"
        for author, days in by_author.items()
    ]
    return f"{'; '.join(parts)}. pathologist-record.csv lists each." if parts else ""
