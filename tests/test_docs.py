"""The commands and examples in the docs run, on simulated files with the names that they use."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from format_writers import box, feature, geojson
from support import ROOT, SAMPLE, cut, finegrain, table, written

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.planning.offers import check_instrument

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_commands_and_examples_run(page, cohort, core, core_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cohort.parent, tmp_path / "work"))
    known = fg.read_cores("cores.csv")
    Path("test").mkdir()
    write_cores("test/cores.csv", known.cores[:2], known.classes)
    write_cores("hi-only.csv", [replace(row, li=None) for row in known.cores], known.classes)
    geojson(Path("core.geojson"), feature("tumour", [box(10, 10, 90, 90)]))
    for source, name in (
        (SAMPLE, "breast.finegrain"),
        (sample.STAIN, "core_he.ome.tif"),
        *((path, path.name) for path in core_files),
    ):
        shutil.copy(source, name)
    for line in (line.strip() for block in blocks(page, "sh") for line in block.splitlines()):
        if line.startswith("finegrain fuse"):
            for stack in (cut(core.hi, region) for region in table(Path("monday/plan.csv"))):
                written(Path("rescans", stack.name), stack)
        if line.startswith("finegrain "):
            finegrain(*shlex.split(line)[1:], *(["--steps", 3] if line.startswith("finegrain train") else []))
    for example in blocks(page, "python"):
        exec(example, {})
    for profile in blocks(page, "toml"):
        Path("own.toml").write_text(profile, "utf-8")
        assert fg.read_instrument("own.toml").modes
        check_instrument(fg.load_model(SAMPLE), fg.read_instrument("own.toml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", [name for name in fg.__all__ if not name.startswith("_")])
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = doctest.DocTestFinder().find(getattr(fg, name), name, globs={})
    assert next(each for each in found if each.name == name).examples
    runner = doctest.DocTestRunner()
    assert [each.name for each in found if runner.run(each).failed] == []


def test_the_resnet_example_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["drue_resnet18.py", "2"])
    runpy.run_path(str(ROOT / "examples" / "drue_resnet18.py"))
    assert "AUROC of mean DRUE" in capsys.readouterr().out
