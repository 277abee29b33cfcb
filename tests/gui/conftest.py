import gc

import pytest
from window import Window


@pytest.fixture(autouse=True)
def quick_collections():
    """napari collects garbage whenever a layer goes, which would walk all that earlier tests imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def window(make_napari_viewer, qtbot):
    """A real napari window, the size of a small laptop's screen, with the dock as napari makes it."""
    own = Window(make_napari_viewer(show=True), qtbot)
    yield own
    own.dock.close()


@pytest.fixture
def another_window(make_napari_viewer, qtbot):
    """Opens one more, as a colleague or a restart would."""
    opened = []

    def open_one():
        opened.append(Window(make_napari_viewer(show=True), qtbot))
        return opened[-1]

    yield open_one
    for own in opened:
        own.dock.close()


@pytest.fixture
def sample(window):
    window.click("try_sample")
    window.click("tour_skip")
    return window
