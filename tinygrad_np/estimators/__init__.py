"""scikit-learn's multilayer perceptrons, trained by this library."""

from ..compat.extras import require as _require

_require("sklearn")

from .models import MLPClassifier, MLPRegressor  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor"]
