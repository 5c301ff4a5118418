"""Drawings as files."""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from drawings import NUMBERS, leaf, net

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, viz


@pytest.mark.extras
@pytest.mark.parametrize("name, start", [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("new/g.pdf", b"%PDF")])
def test_draw_writes_the_format_of_the_extension_with_no_dot_program(name, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    viz.draw(leaf(1).exp(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.extras
def test_jupyter_and_render_need_no_dot_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    dot = viz.make_dot(leaf(1).exp())
    assert ">exp</text>" in dot._repr_mimebundle_()["image/svg+xml"]
    assert dot.render(tmp_path / "g", format="png", cleanup=True) == str(tmp_path / "g.png")
    dot.render(outfile=tmp_path / "h.svg")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["g.png", "h.gv", "h.svg"]


def test_without_the_extra_dot_text_works_and_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    dot = viz.draw(viz.named(leaf(1), "权重"), tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text("utf-8") == dot.source
    (tmp_path / "g.svg").write_text("old")
    with pytest.raises(ImportError, match=r"\[viz\]"):
        viz.draw(leaf(1), tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == "old"


@pytest.mark.extras
@pytest.mark.parametrize(
    "name", ['<w> "a" {b|c} 权重 \\', r"\N \G \n \l \\ \"", "a &amp; &#65; & b", "</font>]]> <b>", "it's -- 🙂", "]"]
)
def test_a_name_appears_as_exactly_that_text(name):
    model = nn.Sequential()
    model.add_module(name, nn.ReLU())
    x = leaf(1)
    with viz.watch(model):
        y = model(x)
    svg = viz.make_dot({name: y}, {name: x}).pipe("svg")
    texts = [each.text.replace("\xa0", " ") for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert texts.count(name) == 2 and f"{name}: " in texts


@pytest.mark.extras
def test_control_characters_empty_tensors_and_empty_names_render():
    x = viz.named(tg.zeros(0, 2, requires_grad=True), "a\nb\0")
    with viz.watch():
        y = viz.named(x * 2, "").sum()
    y.backward()
    assert r"a\nb\x00" in viz.make_dot(y, **NUMBERS).pipe("svg", encoding="utf-8")


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: viz.make_dot(net()), TypeError, "draw_model"),
        (lambda: viz.make_dot(3.0), TypeError, "got float"),
        (lambda: viz.make_dot(leaf(1), net().parameters()), TypeError, "named_parameters"),
        (lambda: viz.make_dot(leaf(1).exp(), depth=1), ValueError, "watch"),
        (lambda: viz.make_dot(leaf(1), max_nodes=0), ValueError, "max_nodes"),
        (lambda: viz.make_dot(leaf(1), rankdir="up"), ValueError, "rankdir"),
        (lambda: viz.make_dot(leaf(1), colour=1), TypeError, "colour"),
        (lambda: viz.draw(leaf(1), "graph.txt"), ValueError, r"\.svg"),
        (lambda: viz.draw_model(net(), tg.randn(3, 4), show_grads=True), ValueError, "loss="),
        (lambda: viz.summary(F.relu, tg.ones(1)), TypeError, "Module"),
    ],
)
def test_bad_arguments_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.extras
def test_the_gallery_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gallery.py", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gallery.py"), run_name="__main__")
    assert len(list(tmp_path.glob("*.svg"))) == 8
    assert "vanishing gradient in" in (tmp_path / "vanishing.svg").read_text("utf-8")


@pytest.mark.extras
def test_a_very_long_name_is_cut_and_renders_into_a_new_folder(tmp_path):
    x = tg.ones(1, requires_grad=True)
    dot = viz.make_dot(x * 2, {"'" * 20_000: x})
    assert "…" in dot.pipe("svg", quiet=True, encoding="utf-8")
    assert Path(dot.render(tmp_path / "g.gv", outfile=tmp_path / "new" / "g.svg")).stat().st_size
