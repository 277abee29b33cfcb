import csv
from dataclasses import replace

import openpyxl
import pytest

from napari_finegrain.core.classes import TissueClass, default_colour
from napari_finegrain.core.errors import FinegrainError
from napari_finegrain.io.cores_table import Core, read_cores, write_cores, write_table

CLEAN = "core,patient,li,labels_scale\nMüller µ1,007,scans/a.tif,0.5\nb,7,scans/b.tif,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("0.5", "0,5")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "ab":
        (tmp_path / "scans" / f"{name}.tif").touch()
    return tmp_path


def assert_clean(path):
    scans = path.parent / "scans"
    cores = [replace(core, row=0, data=()) for core in read_cores(path, ["patient", "li"]).cores]
    assert cores[0] == Core("Müller µ1", "007", li=scans / "a.tif", labels_scale=0.5)
    assert cores[1:] == [Core("b", "7", li=scans / "b.tif")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        SEMICOLONS.encode(),
        CLEAN.replace(",", "|").encode(),
        f"Core list, May, 2024\n{SEMICOLONS}".encode(),
        SEMICOLONS.replace("labels_scale", "labels_scale;notes, if any").encode(),
        f"sep=;\r\n{SEMICOLONS}".encode(),
        CLEAN.replace("core,patient,li,labels_scale", " Core ,PATIENT,LI,Labels Scale").encode(),
        f"Core\nStudy 12; breast, 2024\n\n{CLEAN}".encode(),
        CLEAN.replace("\n", "\r\n,,,\r\n\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("scans/", "Scans\\").encode(),
        CLEAN.replace("007", '="007"').encode(),
    ],
)
def test_as_spreadsheets_save_it(content, folder):
    (folder / "cores.csv").write_bytes(content)
    assert_clean(folder / "cores.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["€5", "é", "œ’", "äöü", "Muñoz", "µm"])
def test_a_short_table_keeps_its_letters(name, encoding, tmp_path):
    (tmp_path / "cores.csv").write_text(f"core,patient\n{name},1\n", encoding)
    assert read_cores(tmp_path / "cores.csv").cores[0].name == name


def test_a_workbook(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    rows = [["Cohort"], [], ["Core", "Patient", "LI", "labels_scale"], ["Müller µ1", 7, "scans\\a.tif", 0.5]]
    for row in [*rows, ["b", 7.0, "scans/b.tif"]]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(folder / "cores.xlsx")
    assert_clean(folder / "cores.xlsx")


def test_all_problems_come_together_by_row(folder):
    (folder / "cores.csv").write_text(
        'Title\ncore,patient,li,labels_scale\na,,scans/a.tif,\n\nA,2,gone.tif,"1,000"\nc,3,scans/a.tif,1,x\n'
    )
    (folder / "classes.csv").write_text("value,name,colour\n1,a,\n1,A,reddish\n0,tumour,\n")
    with pytest.raises(FinegrainError) as raised:
        read_cores(folder / "cores.csv", ["patient", "li", "hi"])
    expected = ["cores.csv has 6", "no 'hi' column", "row 3: patient is empty", "row 5: the li file gone.tif"]
    expected += ["row 5: labels_scale", "row 5: core 'A' is also in row 3", "row 6: it has more cells"]
    expected += [
        "classes.csv has 4",
        "row 3: value 1",
        "row 3: the name 'A'",
        "row 3: 'reddish'",
        "row 4: '0'",
    ]
    for line, part in zip(str(raised.value).splitlines(), expected, strict=True):
        assert part in line


def test_only_needed_files_are_checked(folder):
    (folder / "cores.csv").write_text("core,li,hi,scan 5um,scanner\na,gone.tif,gone.tif,scans/a.tif,Cary\n")
    table = read_cores(folder / "cores.csv", ["li"], check_files=False)
    assert (table.cores[0].scans, table.cores[0].patient, table.classes) == (
        (folder / "scans/a.tif",),
        "",
        None,
    )
    assert read_cores(folder / "cores.csv", []).cores == table.cores


def test_classes_and_their_colours(folder):
    (folder / "cores.csv").write_text(CLEAN)
    (folder / "Classes.CSV").write_text("Name;Value;Color\nb;5;Dark Red\nbackground;0;\na;2;\nc;6;00ff7f\n")
    assert read_cores(folder / "cores.csv", []).classes == (
        TissueClass(2, "a", default_colour(0)),
        TissueClass(5, "b", "#8b0000"),
        TissueClass(6, "c", "#00ff7f"),
    )


def test_a_written_table_reads_back(folder):
    names = ["<b>x</b>", "=1+1", "007", "'=x", "-5", "@a", 'a,"b";c', '="x"', "# 1"]
    scan = folder / "scans" / "a.tif"
    cores = tuple(Core(name, name, li=scan, scans=(scan,), row=row) for row, name in enumerate(names, 2))
    classes = (TissueClass(3, "=tumour", "#D55E00"),)
    write_cores(folder / "cores.csv", cores, classes)
    table = read_cores(folder / "cores.csv", ["patient", "li"])
    assert (table.cores, table.classes) == (cores, classes)
    assert str(folder) not in (folder / "cores.csv").read_text()


def test_formulas_are_neutralised_and_numbers_are_not(tmp_path):
    write_table(tmp_path / "a.csv", ["=a"], [["=1+1", "+x", "-2+3", "@a", "\t=1", -1.5, "-1e-3", "µ", None]])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=a"], ["'=1+1", "'+x", "'-2+3", "'@a", "'\t=1", "-1.5", "-1e-3", "µ", ""]]
