"""The real stain: opening it, seeing how it fits, and mending that with landmarks."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import FloatSpinBox
from napari.layers import Points
from qtpy.QtWidgets import QWidget

from ...core.affine import mapped
from ...session.controller import Controller
from ..canvas import number_points
from ..tissue_layers import beside
from ..views import Views
from ..widgets import (
    PROBLEM,
    Line,
    Text,
    ask_path,
    button,
    column,
    form,
    heading,
    menu_button,
    row,
    stain_patterns,
)

if TYPE_CHECKING:
    from ...review.attachments import PlacedStain

_BESIDE = "Stain beside the scan"
_FIT = "Stain's fit"
_INSTRUCTIONS = (
    "Click a place on the scan (left), then the same place on the stain (right). Equal numbers are a pair. "
    "Place three pairs or more, far apart."
)


class StainPanel(QWidget):
    def __init__(self, views: Views, controller: Controller) -> None:
        super().__init__()
        self._views = views
        self._controller = controller
        self._state = controller.state
        self._points: Any = None
        self.name = Line("none")
        self.verdict = Text()
        self.hint = Text()
        self.annotation = Text()
        self.labels_name = Line("none")
        self.verdict.setObjectName("alignment")
        self.pixel_um = FloatSpinBox(
            label="Its pixel (µm)",
            min=0,
            max=1000,
            step=0.001,
            tooltip="For a file that lacks it. Set it before you open the file.",
        )
        self.pixel_um.native.setSpecialValueText("from the file")
        self._form = form(self.pixel_um)
        actions: dict[str, Callable[[], None]] = {
            "Open a file…": self._ask,
            "None": partial(controller.open_stain, None),
        }
        opener = menu_button(
            "H&&E or IHC", "Of this section or the next. It aligns itself.", actions, "open_stain"
        )
        self._accept = button(
            "Accept", partial(controller.fit_stain, None), "You have looked, and it fits", "accept_stain"
        )
        self._fitting = row(
            button(
                "Show the fit", partial(views.show, _FIT), "Chequers of the scan and the stain", "show_fit"
            ),
            button("Mend…", self._pick, "With landmarks", "mend_stain"),
            self._accept,
        )
        self._landmarks = row(
            button("Use the landmarks", self._use, name="use_landmarks"),
            button("Take back the last", self._take_back, name="drop_landmark"),
        )
        labels = {f"Drawn on the {place}…": partial(self._ask_labels, place) for place in ("scan", "stain")}
        column(
            self,
            heading("Stain"),
            row(opener, self.name, stretch=1),
            self._form.native,
            self._fitting,
            self._landmarks,
            row(
                menu_button("Annotation", "Outlines from QuPath, or a label image", labels, "open_labels"),
                self.labels_name,
                stretch=1,
            ),
            self.verdict,
            self.hint,
            self.annotation,
        )
        self._state.on("snapshot", self._follow)
        views.display.events.view.connect(self._leave_landmarks, max_args=0)
        self._follow()

    @property
    def _stain(self) -> PlacedStain | None:
        return self._state.snapshot.review.case.stain if self._state.snapshot else None

    def _ask(self) -> None:
        for path in ask_path(self, "Open a stain", patterns=stain_patterns()):
            self._controller.open_stain(path, self.pixel_um.value or None)

    def _ask_labels(self, place: str) -> None:
        for path in ask_path(self, f"Open an annotation that was drawn on the {place}"):
            self._controller.open_labels(path, place)

    def _follow(self) -> None:
        from ...report.sentences import agreement_sentence
        from ...review.attaching import attachment_notes

        snapshot = self._state.snapshot
        stain = self._stain
        self.setEnabled(snapshot is not None)
        self._fitting.setEnabled(bool(stain and stain.image))
        self._accept.setEnabled(bool(stain and not stain.alignment.is_usable))
        self._landmarks.setEnabled(self._points is not None)
        self.name.setText(stain.path.name if stain else "none")
        self.verdict.setStyleSheet("" if stain and stain.alignment.is_usable else PROBLEM)
        self.verdict.setText(stain.alignment.sentence if stain else "")
        if snapshot:
            case = snapshot.review.case
            labels = case.annotation.row.labels if case.annotation else None
            self.labels_name.setText(labels.name if labels else "none")
            sentences = [agreement_sentence(snapshot.summary), *attachment_notes(case)]
            self.annotation.setText(" ".join(sentences).strip())

    def _pick(self) -> None:
        if (stain := self._stain) is None:
            return
        viewer = self._views.canvas.viewer
        alignment = stain.alignment
        self._views.show(_BESIDE)
        if self._points is None or self._points not in viewer.layers:
            pixel_xy_um = np.array(alignment.scan_pixel_um)[::-1]
            places_xy = []
            for stain_x, stain_y, scan_x, scan_y in alignment.landmarks:
                places_xy.append(np.array([scan_x, scan_y]) * pixel_xy_um)
                places_xy.append(mapped(beside(stain), np.array([stain_x, stain_y])))
            self._points = viewer.add_layer(
                Points(
                    np.fliplr(np.array(places_xy).reshape(-1, 2)),
                    ndim=2,
                    name="Landmarks on the scan and the stain",
                    size=0.025 * max(alignment.scan_shape) * pixel_xy_um[0],
                    face_color="#FFFF00",
                    border_color="black",
                    units=("um", "um"),
                )
            )
            self._points.events.data.connect(self._number_pairs)
            self._number_pairs()
        viewer.layers.selection.active = self._points
        self._points.mode = "add"
        self.hint.setText(_INSTRUCTIONS)
        self._landmarks.setEnabled(True)

    def _on_stain(self) -> Any:
        """Return for each point whether it lies on the stain, which is to the right of the scan."""
        assert self._stain is not None
        alignment = self._stain.alignment
        _, pixel_width_um = alignment.scan_pixel_um or (1, 1)
        divide_um = 1.02 * alignment.scan_shape[1] * pixel_width_um
        return self._points.data[:, 1] > divide_um

    def _number_pairs(self, _: object = None) -> None:
        on_stain = self._on_stain()
        number_points(self._points, np.where(on_stain, on_stain.cumsum(), (~on_stain).cumsum()))

    def _take_back(self) -> None:
        self._points.data = self._points.data[:-1]

    def _use(self) -> None:
        assert self._stain is not None
        places_xy = np.fliplr(self._points.data)
        on_stain = self._on_stain()
        if 2 * on_stain.sum() != len(places_xy):
            self.hint.setText(
                f"The scan has {(~on_stain).sum()} landmarks and the stain {on_stain.sum()}. {_INSTRUCTIONS}"
            )
            return
        stain_places = mapped(np.linalg.inv(beside(self._stain)), places_xy[on_stain])
        pixel_xy_um = np.array(self._stain.alignment.scan_pixel_um)[::-1]
        scan_places = places_xy[~on_stain] / pixel_xy_um
        landmarks = np.hstack([stain_places, scan_places]).tolist()
        self._controller.fit_stain([tuple(landmark) for landmark in landmarks])

    def _leave_landmarks(self) -> None:
        viewer = self._views.canvas.viewer
        if self._points is not None and self._views.current != _BESIDE:
            if self._points in viewer.layers:
                viewer.layers.remove(self._points)
            self._points = None
            self.hint.setText("")
            self._landmarks.setEnabled(False)
