import pytest
from window import Window


@pytest.fixture
def window(make_napari_viewer, qtbot):
    """A real napari window, the size of a small laptop's screen, with the dock as napari makes it."""
    own = Window(make_napari_viewer(show=True), qtbot)
    yield own
    own.dock.close()


@pytest.fixture
def sample(window):
    window.click("try_sample")
    return window
