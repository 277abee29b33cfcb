"""Bringing a study to a model, a table and settings. Only the cores that a change touches are redone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import atomic_file, check_writable, refuse_to_replace
from ..io.cores_table import Core, CoresTable
from ..io.files import relative_path, safe_name
from ..model.file import model_bytes, model_digest
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..planning.settings import Budget
from ..review.record import Order
from ..review.reviewer import check_settings
from ..scan.stage import Landmark
from ..store.names import ADDED, is_review, is_study, shared_model_name
from ..store.study_record import (
    Request,
    Slide,
    StudyCore,
    StudyOptions,
    StudyRecord,
    StudyRound,
    read_study,
    row_from_study,
    row_in_study,
)
from ..store.study_tables import STUDY_FILES
from .cluster import Cluster
from .core_jobs import OpenCores
from .folders import record_in, settle_folders, shelved
from .identifying import Candidate, Identity, identify, is_same_source, work_for
from .next_round import next_round_number
from .question import asked_measures
from .running import Outcome, carry_out, only_run_in
from .shares import with_shares


@dataclass(frozen=True)
class _Listed:
    """A core as a table lists it."""

    row: Core  # with whole paths
    is_missing: bool
    added_by: str

    @property
    def key(self) -> tuple[str, str]:
        return self.row.slide.casefold(), self.row.name.casefold()


def batch(
    model: Model,
    tables: Sequence[CoresTable],
    output: str | Path,
    request: Request = Request(),  # noqa: B008 (frozen)
    options: StudyOptions = StudyOptions(),  # noqa: B008 (frozen)
    *,
    measures: Sequence[str] | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Outcome:
    """Each table replaces the cores that it gave before, and with none the study's own cores stay.

    With no `measures`, the study keeps those that it has.
    """
    study = Path(output).absolute()
    request = request.model_copy(update={"share_budget": request.share_budget or request.for_question})
    _check(model, tables, study, request)
    choose_runtime("auto" if scheduler else device, options.precision)
    if measures is None:
        measures = read_study(study).measures if is_study(study) else ()
    question = asked_measures([entry.name for entry in model.classes], measures)
    with Cluster(scheduler, device) as cluster, only_run_in(study):
        earlier = read_study(study) if is_study(study) else None
        if earlier:
            settle_folders(study, earlier)
        model_file = study / shared_model_name(model_digest(model))
        if not model_file.is_file() or model_file.read_bytes() != model_bytes(model):
            with atomic_file(model_file) as draft:
                draft.write_bytes(model_bytes(model))
        own_table = next((table for table in tables if not _added_by(table, study)), None)
        table_path, classes = (earlier.table, earlier.classes) if earlier else (None, None)
        if own_table:
            table_path, classes = relative_path(own_table.path, study), own_table.classes
        record = StudyRecord(
            model=model_digest(model),
            table=table_path,
            classes=classes,
            options=options,
            request=request,
            batch_request=request,
            measures=tuple(measures),
            slides=(),
            cores=(),
        )
        listed = _listed(tables, earlier, study)
        record, work_folders, notes = _with_cores(
            record, listed, earlier, study, cluster, part(progress, 0, 0.05)
        )
        record, shares_anew = _with_plan(record, earlier, study)
        open_cores = OpenCores()
        start = 0.4 if shares_anew else 0.05
        if shares_anew:
            asked = question if request.for_question else ()
            sharing = part(progress, 0.05, start)
            record, uniform = with_shares(study, record, work_folders, asked, cluster, open_cores, sharing)
            if uniform:
                notes.append(
                    "Scanning all tissue in one mode fits this budget and is forecast to do better: "
                    f"add --uniform {uniform}"
                )
        outcome = carry_out(
            study,
            record,
            device=device,
            progress=part(progress, start, 0.98),
            cluster=cluster,
            open_cores=open_cores,
        )
    outcome.notes += notes
    outcome.failures |= {core.title: core.error for core in record.cores if core.error}
    return outcome


def _check(model: Model, tables: Sequence[CoresTable], study: Path, request: Request) -> None:
    for table in tables:
        if not any(core.li for core in table.cores):
            raise FinegrainError(
                f"{table.path.name} names no surveys. Add an li column with each core's file."
            )
    check_writable(study, folder=True)
    if is_review(study):
        raise FinegrainError(f"{study} is one core's review folder. Choose another folder for the batch.")
    refuse_to_replace([study / name for name in STUDY_FILES], [table.path for table in tables])
    check_settings(model, request.settings)


def _added_by(table: CoresTable, study: Path) -> str:
    return table.path.name if table.path.resolve().parent == (study / ADDED).resolve() else ""


def _listed(tables: Sequence[CoresTable], earlier: StudyRecord | None, study: Path) -> list[_Listed]:
    new = []
    for table in tables:
        for rows, is_missing in ((table.cores, False), (table.missing, True)):
            whole = [row_in_study(row_from_study(row, study), study) for row in rows]
            new += [_Listed(row, is_missing, _added_by(table, study)) for row in whole]
    replaced_tables = {_added_by(table, study) for table in tables}
    sources = {(core.row.li, core.row.box_um) for core in new if core.row.li}
    kept = []
    for core in earlier.cores if earlier else ():
        row = row_in_study(core.row, study)
        if core.added_by not in replaced_tables and (row.li, row.box_um) not in sources:
            kept.append(_Listed(row, core.is_missing, core.added_by))
    by_key = {core.key: core for core in (*kept, *new)}
    # A slide that is typed in two letter cases is one slide, under its first spelling.
    spellings = {core.key[0]: core.row.slide for core in reversed(by_key.values())}
    listed = [replace(core, row=replace(core.row, slide=spellings[core.key[0]])) for core in by_key.values()]
    return sorted(listed, key=lambda core: bool(core.added_by))


def _folder_names(listed: Sequence[_Listed], earlier: StudyRecord | None) -> list[str]:
    """A core keeps its folder. A new one is named after the core, and its slide if the name is not enough."""
    known = {(core.row.slide, core.row.name): core.folder for core in earlier.cores} if earlier else {}
    names = [known.get((core.row.slide, core.row.name)) for core in listed]
    taken = {name.casefold() for name in (*STUDY_FILES, *names) if name}
    uses = Counter(core.row.name.casefold() for core in listed)
    folders = []
    for core, name in zip(listed, names, strict=True):
        row = core.row
        if name is None:
            is_shared = row.slide and uses[row.name.casefold()] > 1
            name = safe_name(f"{row.slide}-{row.name}" if is_shared else row.name, taken)
            taken.add(name.casefold())
        folders.append(name)
    return folders


def _with_cores(
    record: StudyRecord,
    listed: Sequence[_Listed],
    earlier: StudyRecord | None,
    study: Path,
    cluster: Cluster,
    progress: Progress,
) -> tuple[StudyRecord, dict[str, Path], list[str]]:
    """Return the record with its cores and slides, where each core's earlier work lies, and any notes."""
    earlier_cores = earlier.cores if earlier else ()
    candidates = _candidates(record, listed, earlier_cores, study)
    identities: dict[int, Identity | FinegrainError] = {}
    present = [position for position, core in enumerate(listed) if not core.is_missing]
    cluster.run(
        identify,
        [candidates[position] for position in present],
        lambda done, result: identities.update({present[done]: result}),
        part(progress, 0, 1, "Reading the surveys"),
    )
    read = {position: result for position, result in identities.items() if isinstance(result, Identity)}
    folders = _folder_names(listed, earlier)
    earlier_folders = [*(core.folder for core in earlier_cores), *(earlier.retired if earlier else ())]
    places = [*(study / name for name in dict.fromkeys([*folders, *earlier_folders])), *shelved(study)]
    works = {place: stored for place in places if (stored := record_in(place))}
    scans = [read[position].scan if position in read else "" for position in range(len(listed))]
    chosen = work_for(candidates, scans, [study / name for name in folders], works)

    cores = []
    for position, (core, folder, work) in enumerate(zip(listed, folders, chosen, strict=True)):
        identity = read.get(position, Identity("", "", "", ""))
        order = Order(
            core=core.row.name,
            patient=core.row.patient,
            model=record.model,
            scan=identity.scan,
            place=identity.place,
            hi=identity.hi,
            attachments=identity.attachments,
            slide=core.row.slide,
            precision=record.options.precision,
            geojson=record.options.geojson,
        )
        cores.append(
            StudyCore(
                row=row_from_study(core.row, study),
                folder=folder,
                order=order,
                work=works[work].input.digest if work else "",
                added_by=core.added_by,
                error="" if position in read or core.is_missing else str(identities[position]),
                is_missing=core.is_missing,
            )
        )
    work_folders = {folder: work for folder, work in zip(folders, chosen, strict=True) if work}
    retired = [
        name for name in dict.fromkeys(earlier_folders) if name not in folders and study / name in works
    ]
    record = record.model_copy(update={"cores": tuple(cores), "retired": tuple(retired)})
    notes = list(dict.fromkeys(identity.note for identity in read.values() if identity.note))
    return _with_slides(record, earlier, study, work_folders), work_folders, notes


def _candidates(
    record: StudyRecord, listed: Sequence[_Listed], earlier_cores: Sequence[StudyCore], study: Path
) -> list[Candidate]:
    by_source: dict[object, list[tuple[Core, Order, Path]]] = {}
    for core in earlier_cores:
        row = row_in_study(core.row, study)
        source = (row.li.name, row.box_um) if row.li else row.name
        if core.order.scan:
            by_source.setdefault(source, []).append((row, core.order, study / core.folder))
    candidates = []
    for row in (core.row for core in listed):
        alike = by_source.get((row.li and row.li.name, row.box_um), []) + by_source.get(row.name, [])
        same = next((before for before in alike if is_same_source(row, before[0])), None)
        candidates.append(Candidate(row, record.model_file(study), record.options, record.classes, same))
    return candidates


def _with_slides(
    record: StudyRecord, earlier: StudyRecord | None, study: Path, work_folders: dict[str, Path]
) -> StudyRecord:
    """Landmarks stay with the scans that they were given for, whatever their slide is now called."""
    before = {study / core.folder: core for core in earlier.cores} if earlier else {}
    landmarks_before = {slide.name: slide.landmarks for slide in earlier.slides} if earlier else {}
    landmarks = dict.fromkeys((core.row.slide for core in record.cores), tuple[Landmark, ...]())
    for core in record.cores:
        old = before.get(work_folders.get(core.folder, study))
        if old and old.order.place in ("", core.order.place):
            landmarks[core.row.slide] = landmarks[core.row.slide] or landmarks_before[old.row.slide]
    cores = []
    for core in record.cores:
        old = before.get(work_folders.get(core.folder, study))
        is_own_affair = not landmarks[core.row.slide] and (old is None or old.order.landmarks is None)
        cores.append(core.ordering(landmarks=None if is_own_affair else landmarks[core.row.slide]))
    slides = tuple(Slide(name=name, landmarks=points) for name, points in landmarks.items())
    return record.model_copy(update={"cores": tuple(cores), "slides": slides})


def _with_plan(record: StudyRecord, earlier: StudyRecord | None, study: Path) -> tuple[StudyRecord, bool]:
    """Say in each order how the core is to be planned. Also return whether a budget must now be shared.

    A round that a person asked for may be at the instrument, so it stays until the request changes.
    """
    request = record.request
    if earlier and request in (earlier.request, earlier.batch_request):
        orders_before = {core.order.scan: core.order for core in earlier.cores if core.order.scan}
        same_titles = {core.title: core.order for core in earlier.cores}
        is_asked_for = any(order.is_asked_for for order in orders_before.values())
        is_same_study = record.model == earlier.model and orders_before.keys() == {
            core.order.scan for core in record.cores if core.order.scan
        }
        if is_asked_for or is_same_study:
            cores = []
            for core in record.cores:
                same_core = same_titles.get(core.title)
                is_its_scan = same_core and same_core.scan in (core.work, core.order.scan)
                before = same_core if is_its_scan else orders_before.get(core.work)
                cores.append(_planned_as_before(core, before, earlier))
            kept = {
                "request": earlier.request,
                "batch_request": earlier.batch_request,
                "rounds": earlier.rounds,
            }
            return record.model_copy(update=kept | {"cores": tuple(cores)}), False
    number = next_round_number(study, earlier) if earlier else 1
    record = record.model_copy(update={"rounds": earlier.rounds if earlier else ()})
    cores = [core.planned(request.settings, number, is_asked_for=False) for core in record.cores]
    if earlier and not request.share_budget:  # A core whose plan stays is not touched for a number's sake.
        numbers = {core.order.plan: core.order.round for core in earlier.cores}
        cores = [core.ordering(round=numbers.get(core.order.plan, number)) for core in cores]
    record = record.with_round(StudyRound(number=number, request=request, is_asked_for=False))
    return record.model_copy(update={"cores": tuple(cores)}), request.share_budget


def _planned_as_before(core: StudyCore, before: Order | None, earlier: StudyRecord) -> StudyCore:
    if before is None:  # It is new, and a shared budget has been spent on the others.
        settings = earlier.request.settings
        if earlier.request.share_budget:
            settings = settings.changed(budget=Budget(amount=0, unit=settings.budget.unit))
        return core.planned(settings, earlier.rounds[-1].number if earlier.rounds else 1, is_asked_for=False)
    if before.settings and (before.slide, before.core) != (
        core.row.slide,
        core.row.name,
    ):  # Its regions must name it.
        return core.planned(before.settings, before.round, is_asked_for=False)
    return core.ordering(
        **{name: getattr(before, name) for name in ("settings", "plan", "round", "is_asked_for")}
    )
