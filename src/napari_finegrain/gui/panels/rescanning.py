"""To the instrument and back: landmarks for a remounted slide, and the files that come from it."""

from typing import Any

import numpy as np
from napari.layers import Points
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QWidget

from ...core.errors import FinegrainError
from ...report.sentences import rescan_sentences
from ...scan.stage import fit_landmarks
from ...session.controller import Controller
from ..canvas import number_points
from ..views import Views
from ..widgets import Table, Text, ask_path, button, column, heading, row, scan_patterns

_MAX_ROWS = 500
_STATUS_ORDER = {"repeat": 0, "outstanding": 1, "unused": 2, "unverified": 3, "fused": 4}


class RescanPanel(QWidget):
    def __init__(self, views: Views, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._views = views
        self._controller = controller
        self._points: Any = None
        self._survey: object = None
        # For each point's (y, x) on the survey, this holds the stage's x and y as they were typed.
        self._typed: dict[tuple[float, float], list[str]] = {}
        self._statuses: list[Any] = []
        self.landmarks = Table(92)
        self.fit = Text()
        self.state = Text()
        self.legend = Table()
        self.regions = Table(130)
        self.landmarks.setObjectName("landmarks")
        self.regions.setObjectName("rescan_regions")
        self.landmarks.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        self.landmarks.cellChanged.connect(self._typed_in)
        self.regions.itemSelectionChanged.connect(self._visit)
        column(
            self,
            heading("If the slide was remounted"),
            Text(
                "Click three or more landmarks, and type where the stage finds each today. Then save again."
            ),
            row(button("Pick landmarks", self._pick, name="pick_landmarks"), button("Clear", self._clear)),
            self.landmarks,
            self.fit,
            heading("Back from the instrument"),
            row(
                button(
                    "Add files…",
                    lambda: self._add("files"),
                    "All or some of the re-scans, in any order",
                    "add_rescans",
                ),
                button("Add a folder…", lambda: self._add("folder"), "Every scan in a folder"),
                button(
                    "Next round",
                    controller.ask_for_next_round,
                    "Plan again, without paying for what has come back",
                    "next_round",
                ),
            ),
            self.state,
            self.regions,
            self.legend,
            button(
                "Show what the re-scans brought",
                lambda: views.show("What the re-scans brought"),
                name="show_outcomes",
            ),
            margin=4,
        ).addStretch()
        controller.state.on("snapshot", self._follow)
        self._follow()

    def _add(self, kind: str) -> None:
        if paths := ask_path(self, "Add re-scans", kind, scan_patterns()):
            self._controller.add_rescans(paths)

    def _pick(self) -> None:
        viewer = self._views.canvas.viewer
        self._views.show("Tissue")
        if self._points is None or self._points not in viewer.layers:
            assert self._state.snapshot is not None
            size = 2 * self._state.snapshot.ranges.analysis.survey.grid.pixel_um[0]
            places = np.reshape(list(self._typed), (-1, 2))
            self._points = viewer.add_layer(
                Points(
                    places,
                    ndim=2,
                    name="Landmarks",
                    size=size,
                    face_color="#F0E442",
                    symbol="cross",
                    units=("um", "um"),
                )
            )
            number_points(self._points, range(1, len(places) + 1))
            self._points.events.data.connect(self._points_changed)
        viewer.layers.selection.active = self._points
        self._points.mode = "add"

    def _clear(self) -> None:
        self._load([])
        self._controller.change(landmarks=())

    def _load(self, landmarks: Any) -> None:
        if self._points is not None and self._points in self._views.canvas.viewer.layers:
            self._views.canvas.viewer.layers.remove(self._points)
        self._typed = {(y, x): [f"{stage_x:.10g}", f"{stage_y:.10g}"] for y, x, stage_y, stage_x in landmarks}
        self._fill_landmarks()

    def _points_changed(self, _: object = None) -> None:
        places = [(float(y), float(x)) for y, x in self._points.data]
        was_moved = len(places) == len(self._typed)
        if was_moved:
            self._typed = dict(zip(places, self._typed.values(), strict=True))
        else:
            self._typed = {place: self._typed.get(place, ["", ""]) for place in places}
        number_points(self._points, range(1, len(places) + 1))
        self._fill_landmarks()
        self._refit()

    def _fill_landmarks(self) -> None:
        self.landmarks.blockSignals(True)
        rows = []
        for number, ((y, x), typed) in enumerate(self._typed.items(), start=1):
            rows.append([f"{number}: {x:.0f}, {y:.0f}", *typed])
        self.landmarks.fill(["Survey x, y", "Stage x (µm)", "Stage y (µm)"], rows)
        for position in range(len(rows)):
            if item := self.landmarks.item(position, 0):
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
        self.landmarks.blockSignals(False)
        self.fit.setText("")

    def _typed_in(self, shown_row: int, col: int) -> None:
        if item := self.landmarks.item(shown_row, col):
            typed = list(self._typed.values())[shown_row]
            typed[col - 1] = item.text()  # Column 0 shows the point on the survey.
            self._refit()

    def _refit(self) -> None:
        try:
            filled = {
                place: [float(text.replace("−", "-")) for text in typed]
                for place, typed in self._typed.items()
                if all(typed)
            }
            landmarks = tuple((y, x, stage_y, stage_x) for (y, x), (stage_x, stage_y) in filled.items())
            if len(landmarks) < 3 <= len(self._typed):
                raise FinegrainError("Now type the stage position of each landmark.")
            stage = fit_landmarks(landmarks)
        except FinegrainError as error:
            landmarks = ()
            self.fit.setText(str(error))
        except ValueError:
            landmarks = ()
            self.fit.setText("Type each position as a number of µm, such as -1250.5")
        else:
            mirror = " and a mirror" if stage.mirrored else ""
            self.fit.setText(
                f"The landmarks fit to {stage.residual_um:.1f} µm, "
                f"with a turn of {stage.turn_degrees:.1f}°{mirror}."
            )
        self._controller.change(landmarks=landmarks)

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        self.setEnabled(snapshot is not None)
        if snapshot is None:
            return
        from ...review.rescan_status import RescanOutcome

        analysis = snapshot.review.case.analysis
        case = snapshot.review.case
        if analysis.survey is not self._survey:
            self._survey = analysis.survey
            self._load(case.settings.landmarks)
            if case.settings.landmarks:
                self._refit()
        statuses = sorted(snapshot.statuses, key=lambda rescan: _STATUS_ORDER[rescan.status])
        self._statuses = statuses[:_MAX_ROWS]
        rows = []
        for rescan in self._statuses:
            status = f"{rescan.status}: {rescan.reason}" if rescan.reason else rescan.status
            rows.append([rescan.region or rescan.file, status])
        self.regions.fill(["Region", "Status"], rows, wide=1)

        if case.rounds:
            waiting = f"Round {case.rounds[-1].number} is exported, and none of it has come back."
        else:
            waiting = "Save the review to export its plan."
        self.state.setText(" ".join(rescan_sentences(snapshot.summary)[:2]) or waiting)

        areas = []
        colours = []
        if snapshot.outcomes is not None:
            for outcome in RescanOutcome:
                pixels = np.count_nonzero(snapshot.outcomes == outcome.value)
                areas.append([outcome.meaning, f"{pixels * analysis.survey.grid.pixel_mm2:.4f}"])
                colours.append(outcome.colour)
        title = "Simulated re-scans" if case.hi is not None and not case.delivered.patches else "Re-scans"
        self.legend.fill([title, "mm²"], areas, colours)

    def _visit(self) -> None:
        position = self.regions.position()
        if position is not None and position < len(self._statuses):
            self._views.show("What the re-scans brought")
            self._views.look_at_pixels(np.add(self._statuses[position].window, (-10, -10, 10, 10)))
