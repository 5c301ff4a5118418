"""Runs the backprop lesson in a real Jupyter kernel."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LESSON = ROOT / "examples" / "backprop.ipynb"
PROGRESS_BAR = "torch.train.fit(model, (inputs, targets), 'MeanSquareError', epochs=2, use_progress_bar=True);"

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """The lesson's code cells after a run, and one more that shows a progress bar."""
    import nbformat
    from nbclient import NotebookClient

    notebook, folder = nbformat.read(LESSON, 4), tmp_path_factory.mktemp("lesson")
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(PROGRESS_BAR))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.delenv("PYTEST_CURRENT_TEST")  # which would keep the kernel from showing what C libraries print
        for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":  # so that no profile or kernel of the user's is picked up
            patch.setenv(name, str(folder))
        NotebookClient(notebook, timeout=120, resources={"metadata": {"path": folder}}).execute()
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def stream(cell, name="stdout"):
    text = "".join(each.text for each in cell.outputs if each.get("name") == name)
    return re.sub(r"Fontconfig warning: .*\n?", "", text)  # Graphviz's font library, about the system's own settings


def cell_with(cells, source):
    [cell] = [cell for cell in cells if source in cell.source]
    return cell


def test_each_explorer_is_shown_inline(cells):
    outputs = [each for cell in cells if "viz.explore" in cell.source for each in cell.outputs]
    pages = [each.data["text/html"] for each in outputs if "data" in each]  # what C libraries print may come later
    assert len(pages) == 3
    for page, text in zip(pages, ["relu", "4 + 3 = 7", "Tanh"]):
        assert page.startswith("<iframe") and "svg" in page and text in page


def test_the_numbers_are_those_of_the_text(cells):
    printed = {
        "print(w.grad, b.grad)": "tensor(4.) tensor(2.)",
        "print(a.grad)": "tensor(7.)",
        "print(x.grad)": "tensor([ 3., 12.]",
        "gradcheck(Cube": "Jacobian mismatch",
        "gradcheck(RightCube": "True",
        "print(scores.grad)": "tensor([ 0.8808, -0.8808])",
    }
    for source, text in printed.items():
        assert text in stream(cell_with(cells, source))
    learned = re.findall(r"-?\d\.[\de+-]*", stream(cell_with(cells, "optimizer.step")))
    assert list(map(float, learned)) == pytest.approx([0, 1, 1, 0], abs=0.01)


def test_the_report_names_the_overflow_and_only_the_users_lines(cells):
    cell = cell_with(cells, "detect_anomaly")
    report, warning = stream(cell), stream(cell, "stderr")
    assert "div made the first NaN" in report and "exp made an infinity" in report
    assert re.findall(r"File .*\n +(.*)", report) == ["p = e / e.sum()", "e = scores.exp()"]
    assert re.findall(r"\w+Warning: .*", warning) == ["RuntimeWarning: div made a NaN in the forward pass."]
    assert re.findall(r"File .*\n +(.*)", warning) == ["e = scores.exp()"]


def test_nothing_else_goes_to_stderr(cells):
    *lesson, bar = cells
    assert [cell for cell in lesson if stream(cell, "stderr")] == [cell_with(cells, "detect_anomaly")]
    assert "epoch 2/2" in str(bar.outputs) or "widget" in str(bar.outputs)
    assert "Warning" not in stream(bar, "stderr")
