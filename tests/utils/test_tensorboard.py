"""Logs, read back with TensorBoard's own reader."""

import io

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np import nn, train
from tinygrad_np.utils.tensorboard import SummaryWriter

reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
pytestmark = pytest.mark.extras


def read(folder):
    return reader.EventAccumulator(str(folder)).Reload()


def curve(folder, tag):
    return [(each.step, each.value) for each in read(folder).Scalars(tag)]


def pixels(folder, tag):
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(read(folder).Images(tag)[0].encoded_image_string)))


def test_scalars_keep_their_tags_and_need_no_flush(tmp_path):
    writer, tag = SummaryWriter(tmp_path), "training loss/é <b>"
    for step, value in enumerate([0.5, tg.ones(1, requires_grad=True) * 2, np.float32(3), tg.tensor(4)]):
        writer.add_scalar(tag, value, tg.tensor(step))
    assert curve(tmp_path, tag) == [(0, 0.5), (1, 2), (2, 3), (3, 4)]
    with pytest.raises(AssertionError, match=r"'wide'.*\[2\]"):
        writer.add_scalar("wide", tg.ones(2))
    with pytest.raises(NotImplementedError):
        writer.add_embedding(tg.ones(2, 2))


def test_writers_of_one_second_lose_nothing_and_purge_step_drops_later_events(tmp_path):
    for start, purge_step in (0, None), (2, None), (3, 3):
        with SummaryWriter(tmp_path, purge_step=purge_step) as writer:
            for step in start, start + 1:
                writer.add_scalar("x", start, step)
    assert curve(tmp_path, "x") == [(0, 0), (1, 0), (2, 2), (3, 3), (4, 3)]


def test_several_curves_and_hyperparameters_are_runs_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SummaryWriter(comment="-a") as writer:
        writer.add_scalars("a/loss", {"train": 1, "test": tg.tensor(2.0)}, 5)
        writer.add_hparams({"lr": 0.1, "net": "wide"}, {"best": tg.tensor(0.5)}, run_name="one")
    (folder,) = tmp_path.glob("runs/*-a")
    assert curve(folder / "a_loss_test", "a/loss") == [(5, 2)] and curve(folder / "one", "best") == [(0, 0.5)]
    assert b"wide" in read(folder / "one").PluginTagToContent("hparams")["_hparams_/session_start_info"]


def test_text_histograms_and_pr_curves(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_text("a note", "naïve")
        writer.add_histogram("a weight", tg.tensor([-1.0, 2, 2], requires_grad=True))
        writer.add_pr_curve("pr", tg.tensor([0, 1, 1]), tg.tensor([0.1, 0.4, 0.9]), num_thresholds=3)
    logs = read(tmp_path)
    assert logs.Tensors("a note/text_summary")[0].tensor_proto.string_val == ["naïve".encode()]
    histogram = logs.Histograms("a weight")[0].histogram_value
    assert (histogram.min, histogram.sum, [count for count in histogram.bucket if count]) == (-1, 3, [1, 2])
    assert logs.Tensors("pr")[0].tensor_proto.float_val[:6] == [2, 1, 0, 1, 0, 0]  # true, then false positives


def test_images_figures_and_the_graph(tmp_path):
    from matplotlib.figure import Figure

    with SummaryWriter(tmp_path) as writer:
        writer.add_image("one", tg.tensor([[[-1, 0.5, 2]]]))
        writer.add_images("many", tg.ones(3, 3, 2, 4))
        writer.add_figure("figure", Figure((2, 1), 50, facecolor="red"))
        writer.add_graph(nn.Linear(2, 3), tg.ones(1, 2))
    assert pixels(tmp_path, "one")[..., 0].tolist() == [[0, 127, 255]]
    assert pixels(tmp_path, "many").shape == (2, 12, 3) and pixels(tmp_path, "graph").std() > 0
    assert (pixels(tmp_path, "figure") == np.full((50, 100, 3), (255, 0, 0))).all()


def test_the_callback_logs_the_history_and_goes_on_after_resuming(tmp_path):
    model, data = nn.Linear(2, 1), (tg.randn(8, 2), tg.randn(8))
    callbacks = [train.TensorBoard(tmp_path, histograms=True), train.ModelCheckpoint(tmp_path / "{epoch}.pt")]
    train.fit(model, data, "MeanSquareError", epochs=3, callbacks=callbacks)
    history = train.fit(model, data, "MeanSquareError", epochs=4, callbacks=callbacks, resume_from=tmp_path / "2.pt")
    assert curve(tmp_path, "loss") == [(at, pytest.approx(each)) for at, each in enumerate(history["loss"], 1)]
    assert len(read(tmp_path).Histograms("weight")) == 1  # the reader keeps one by default
