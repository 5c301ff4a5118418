"""Logs for TensorBoard. tensorboardX encodes them; names, folders and pixels are as PyTorch writes them."""

from __future__ import annotations

import io
import itertools
import os
import socket
import time
import weakref
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..compat.extras import require
from ..core import is_tensor
from ..ops.arguments import refuse

Step = int | None
Time = float | None

_file_numbers = itertools.count()
_GROWING = 1e-12 * 1.1 ** np.arange(774)  # up to 1e20
_TENSORFLOW_BINS = np.concatenate([-_GROWING[::-1], [0], _GROWING])


def _array(value: Any) -> Any:
    return np.asarray(value.detach().numpy() if is_tensor(value) else value)


def _close_all(files: dict[str, Any]) -> None:
    while files:
        files.popitem()[1].close()


class SummaryWriter:
    """Writes events under `log_dir`, by default `runs/DATE_HOST`. Each is in its file when the call returns."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: Step = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self._encode, self._events = require("tensorboardX.summary"), require("tensorboardX.proto.event_pb2")
        self.log_dir = log_dir or os.path.join("runs", time.strftime("%b%d_%H-%M-%S_") + socket.gethostname() + comment)
        self.filename_suffix = filename_suffix
        self._files: dict[str, Any] = {}  # by folder
        weakref.finalize(self, _close_all, self._files)
        self._file(self.get_logdir())
        if purge_step is not None:
            self._write(purge_step, None, session_log={"status": "START"})

    def get_logdir(self) -> str:
        return os.fspath(self.log_dir)

    def _file(self, folder: str) -> Any:
        if folder not in self._files:
            os.makedirs(folder, exist_ok=True)
            # With only the second in its name, a file would overwrite that of a writer made just before.
            suffix = f".{os.getpid()}.{next(_file_numbers):06}{self.filename_suffix}"
            writer = require("tensorboardX.event_file_writer").EventsWriter
            self._files[folder] = writer(os.path.abspath(os.path.join(folder, "events")), suffix)
            self._files[folder].flush()
        return self._files[folder]

    def _write(self, step: Step, walltime: Time, folder: str | None = None, **content: Any) -> None:
        file, walltime = self._file(folder or self.get_logdir()), time.time() if walltime is None else walltime
        file.write_event(self._events.Event(step=0 if step is None else int(step), wall_time=walltime, **content))
        file.flush()

    def _add(self, tag: str, summary: Any, step: Step, walltime: Time, folder: str | None = None) -> None:
        summary.value[0].tag = tag  # tensorboardX replaces spaces and the like
        self._write(step, walltime, folder, summary=summary)

    def _scalar(self, tag: str, value: Any) -> Any:
        if (array := _array(value)).size != 1:
            raise AssertionError(f"{tag!r} must be one number, but has the shape {list(array.shape)}")
        return self._encode.Summary(value=[{"simple_value": float(array.item())}])

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Step = None,
        walltime: Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        refuse("add_scalar", new_style=new_style, double_precision=double_precision)
        self._add(tag, self._scalar(tag, scalar_value), global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Step = None, walltime: Time = None
    ) -> None:
        """Several curves in one chart. Each is a run, with a folder of its own."""
        for tag, value in tag_scalar_dict.items():
            folder = f"{self.get_logdir()}/{main_tag.replace('/', '_')}_{tag}"
            self._add(main_tag, self._scalar(tag, value), global_step, walltime, folder)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: None = None,
        run_name: str | None = None,
        global_step: Step = None,
    ) -> None:
        refuse("add_hparams", hparam_domain_discrete=hparam_domain_discrete)
        settings = {key: each.item() if is_tensor(each) else each for key, each in hparam_dict.items()}
        with SummaryWriter(os.path.join(self.get_logdir(), run_name or str(time.time()))) as run:
            for summary in self._encode.hparams(settings, metric_dict):
                run._write(global_step, None, summary=summary)
            for tag, value in metric_dict.items():
                run.add_scalar(tag, value, global_step)

    def add_text(self, tag: str, text_string: str, global_step: Step = None, walltime: Time = None) -> None:
        self._add(f"{tag}/text_summary", self._encode.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Step = None,
        bins: Any = "tensorflow",
        walltime: Time = None,
        max_bins: int | None = None,
    ) -> None:
        bins = _TENSORFLOW_BINS if isinstance(bins, str) and bins == "tensorflow" else bins
        self._add(tag, self._encode.histogram("", _array(values), bins, max_bins), global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "CHW"
    ) -> None:
        """Bytes, or floats from 0 to 1."""
        require("PIL")
        if (pixels := _array(img_tensor)).dtype != np.uint8:  # tensorboardX would wrap round
            pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
        self._add(tag, self._encode.image("", pixels, dataformats=dataformats), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "NCHW"
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Step = None, close: bool = True, walltime: Time = None
    ) -> None:
        """One of matplotlib's figures, or a list of them."""
        require("matplotlib")
        pixels = require("tensorboardX.utils").figure_to_image(figure, close)
        self.add_image(tag, pixels, global_step, walltime, "NCHW"[-pixels.ndim :])

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        weights = None if weights is None else _array(weights)
        summary = self._encode.pr_curve(tag, _array(labels), _array(predictions), num_thresholds, weights)
        self._add(tag, summary, global_step, walltime)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Logs the picture of `viz.draw_model` as the image "graph"."""
        from ..viz import draw_model

        refuse("add_graph", verbose=verbose)
        example = tuple(input_to_model) if isinstance(input_to_model, list) else input_to_model
        picture = require("PIL.Image").open(io.BytesIO(draw_model(model, example).pipe("png")))
        self.add_image("graph", picture.convert("RGB"), dataformats="HWC")

    def _unsupported(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("SummaryWriter logs no audio, video, embeddings, meshes, boxes or raw summaries")

    add_audio = add_video = add_embedding = add_mesh = add_image_with_boxes = add_tensor = _unsupported
    add_histogram_raw = add_pr_curve_raw = add_custom_scalars = add_onnx_graph = _unsupported

    def flush(self) -> None:
        """Nothing is ever pending."""

    def close(self) -> None:
        _close_all(self._files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
