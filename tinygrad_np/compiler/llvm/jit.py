"""Turns LLVM text into machine code with llvmlite. Equal functions are compiled once."""

from __future__ import annotations

import collections
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from . import words

if llvm.llvm_version_info < (20,):
    raise ImportError("its version is older than 0.45")
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    def machine(self) -> Any:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=1, jit=True)


@dataclass
class Code:
    """A compiled function. Its memory is freed with the last function of its engine."""

    address: int
    engine: Any


target = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
_compiled: weakref.WeakValueDictionary[tuple[Target, str], Code] = weakref.WeakValueDictionary()
_recent: collections.deque[Any] = collections.deque(maxlen=4)  # keeps alive what a new step is likely to need again
_runtimes: dict[Any, dict[Callable[..., Any], Code]] = {}
_lock = threading.Lock()


def optimized_module(source: str, machine: Any) -> Any:
    """The code is vectorised and tiled already, so it needs only a little tidying."""
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _compile(source: str, names: list[str]) -> list[Code]:
    machine = target.machine()
    module = optimized_module(source, machine)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    code = [Code(engine.get_function_address(name), engine) for name in names]
    engine.remove_module(module)  # or else both it and the context would free the IR; the code stays
    return code


def module_text(functions: list[str]) -> str:
    return "\n".join(f"define i32 @f{at}{text}" for at, text in enumerate(functions))


def compile_functions(functions: Iterable[str]) -> dict[str, Code]:
    with _lock:
        found = {text: _compiled.get((target, text)) for text in functions}
        if missing := [text for text, code in found.items() if code is None]:
            for text, code in zip(missing, _compile(module_text(missing), [f"f{at}" for at in range(len(missing))])):
                found[text] = _compiled[target, text] = code
        _recent.append(found)
    return {text: code for text, code in found.items() if code}


def compile_words(functions: tuple[Callable[..., Any], ...]) -> dict[Callable[..., Any], Code]:
    """For functions in the language of `words.py`."""
    with _lock:
        if functions not in _runtimes:
            source = "\n".join(map(words.translate, functions))
            _runtimes[functions] = dict(zip(functions, _compile(source, [each.__name__ for each in functions])))
    return _runtimes[functions]
