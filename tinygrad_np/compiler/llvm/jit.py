"""Turns LLVM text into machine code with llvmlite. Equal functions are compiled once."""

from __future__ import annotations

import collections
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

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
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=2, jit=True)


@dataclass
class Code:
    """A compiled function. Its memory is freed with the last function of its engine."""

    address: int
    engine: Any


target = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
_compiled: weakref.WeakValueDictionary[tuple[Target, str], Code] = weakref.WeakValueDictionary()
_recent: collections.deque[Any] = collections.deque(maxlen=4)  # keeps alive what a new step is likely to need again
_lock = threading.Lock()


def optimized_module(functions: list[str], machine: Any) -> Any:
    """The code is vectorised and tiled already, so it needs only a little tidying."""
    source = "\n".join(f"define i32 @f{at}{text}" for at, text in enumerate(functions))
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def compile_functions(functions: list[str]) -> dict[str, Code]:
    with _lock:
        found = {text: _compiled.get((target, text)) for text in functions}
        if missing := [text for text, code in found.items() if code is None]:
            machine = target.machine()
            module = optimized_module(missing, machine)
            engine = llvm.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            for at, text in enumerate(missing):
                found[text] = _compiled[target, text] = Code(engine.get_function_address(f"f{at}"), engine)
            engine.remove_module(module)  # or else both it and the context would free the IR; the code stays
        _recent.append(found)
    return {text: code for text, code in found.items() if code}
