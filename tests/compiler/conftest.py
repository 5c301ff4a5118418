import importlib
import platform

import pytest

AVX2, SSE2 = ("haswell", "+avx,+avx2,+fma"), ("x86-64", "+sse2")


@pytest.fixture(params=[None, AVX2, SSE2], ids=["host", "avx2", "sse2"])
def target(request, monkeypatch):
    jit = importlib.import_module("tinygrad_np.compiler.llvm.jit")
    if request.param:
        needed, present = request.param[1].split(","), jit.target.features.split(",")
        if platform.machine() != "x86_64" or not set(needed) <= set(present):
            pytest.skip("this processor lacks those features")
        monkeypatch.setattr(jit, "target", jit.Target(jit.target.triple, *request.param))


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr("tinygrad_np.compiler.passes.split.WORTH_SPLITTING", 1)
    monkeypatch.setattr("tinygrad_np.compiler.runtime.program.get_num_threads", lambda: 3)
