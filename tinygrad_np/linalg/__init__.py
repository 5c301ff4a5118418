"""Linear algebra on matrices and on batches of them: LAPACK's routines, each with its derivative."""

from .checks import LinAlgError
from .exponential import matrix_exp
from .factorizations import SVD as SVD  # pickles look for the classes of results here
from .factorizations import OldSVD as OldSVD
from .factorizations import eigh, eigvalsh, qr, svd, svdvals
from .factorizations import old_svd as old_svd
from .least_squares import LeastSquares as LeastSquares
from .least_squares import lstsq, pinv
from .norms import matrix_norm, norm, vector_norm
from .systems import SignAndLog as SignAndLog
from .systems import det, inv, slogdet, solve
from .triangular import cholesky, solve_triangular
from .triangular import cholesky_solve as cholesky_solve

__all__ = [
    "LinAlgError", "cholesky", "det", "eigh", "eigvalsh", "inv", "lstsq", "matrix_exp", "matrix_norm", "norm", "pinv",
    "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "vector_norm",
]  # fmt: skip
