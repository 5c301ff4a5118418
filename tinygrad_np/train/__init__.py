"""Training without writing a loop."""

from .callbacks import Callback, EarlyStopping, ModelCheckpoint, TensorBoard
from .history import History
from .inputs import FeatureScaleWarning
from .loop import Run, TrainingDiverged, evaluate, fit, predict
from .objective import Objective

__all__ = [
    "Callback", "EarlyStopping", "FeatureScaleWarning", "History", "ModelCheckpoint", "Objective", "Run", "TensorBoard",
    "TrainingDiverged", "evaluate", "fit", "predict",
]  # fmt: skip
