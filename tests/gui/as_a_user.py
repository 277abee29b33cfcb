"""Runs one of the two commands that start the plugin, and teaches and trains in its window.

The arguments are a cores table, a model to write, and the command. Nothing is imported ahead of the command
that a user's process would not import, since the order in which libraries load is what is being tested.
"""

import os
import runpy
import sys
import traceback
from pathlib import Path

from napari.qt import get_qapp
from qtpy.QtCore import QTimer

cores, output, module, *arguments = sys.argv[1:]
app = get_qapp()


def widget(name):
    return next((each for each in app.allWidgets() if each.objectName() == name), None)


def steps():
    """Yields whenever it has to wait for the window."""
    while widget("try_sample") is None:
        yield
    dock = next(each for each in app.allWidgets() if type(each).__name__ == "InspectionDock")
    assert "torch" not in sys.modules or sys.platform == "win32"
    widget("try_sample").click()
    while dock.busy:
        yield

    review = dock.show_tab("Review")
    while review.tasks.busy:
        yield
    for name in ("next", "mark_class_6", "mark_confirm", "teach"):
        widget(name).click()
        while dock.busy or review.tasks.busy:
            yield
    assert dock.state.trial is not None, dock.state.message.text
    print("taught", flush=True)

    training = dock.show_tab("Train")
    training.cores.open(Path(cores))
    training.steps.value, training.output.value = 3, Path(output)
    while training.tasks.busy or not widget("train").isEnabled():
        yield
    widget("train").click()
    while training.tasks.busy or dock.busy:
        yield
    assert Path(output).is_file(), dock.state.message.text
    print("trained", flush=True)


def take_a_step():
    try:
        next(walk)
    except StopIteration:
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    QTimer.singleShot(50, take_a_step)


walk = steps()
QTimer.singleShot(50, take_a_step)
sys.argv = [module, *arguments]
runpy.run_module(module, run_name="__main__")
