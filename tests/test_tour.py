"""The tour notebook, in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

TOUR = Path(__file__).parents[1] / "docs" / "tour.ipynb"


def test_the_tour_is_stored_without_outputs():
    notebook = nbformat.read(TOUR, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_every_cell_of_the_tour_shows_a_table_or_one_picture(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(TOUR, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    _, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    tables = []
    for cell in cells:
        (shown,) = (output.data for output in cell.outputs if "data" in output)
        if cell.source.endswith(";"):
            assert "image/png" in shown
        else:
            tables.append(shown["text/html"])
    paper, exact, passed, caught, density = tables
    assert "11/233" in paper
    assert "P(0) = 0.04721" in exact
    assert " pass</span>" in passed
    assert " model-mismatch</span>" in caught
    assert "double-counted" in caught
    assert " pass</span>" in density
