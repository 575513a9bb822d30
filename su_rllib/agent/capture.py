"""Two ways to make a function of tensors fast: compile it, and replay it as a CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

CALLS_BEFORE_CAPTURE = 3  # they compile, tune cuDNN and create Adam's state
MOST_AGENTS_COMPILED = 256


def compiled(function: Callable[..., Any], backend: Any = "inductor") -> Callable[..., Any]:
    """As one graph of static shapes. By default, torch refuses a process's ninth such agent."""
    # Most of an update's kernels are over as soon as they start, so a GPU runs several as one.
    options: Any = {"combo_kernels": True} if backend == "inductor" else None
    graph = torch.compile(function, fullgraph=True, dynamic=False, backend=backend, options=options)
    return torch._dynamo.config.patch(recompile_limit=MOST_AGENTS_COMPILED)(graph)


@cache
def _capturing_stream(device: torch.device) -> torch.cuda.Stream:
    """torch deals out 32 in turn, so new ones would come round to one that is in use."""
    return torch.cuda.Stream(device)


class Captured:
    """Runs a function of CUDA tensors a few times for real, and from then on as a graph."""

    def __init__(self, function: Callable[..., Any], device: torch.device):
        self.function, self.device = function, device
        self.calls = 0
        self.inputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = _capturing_stream(device)

    def __call__(self, *inputs: Tensor) -> None:
        self.inputs = self.inputs or [torch.empty_like(value) for value in inputs]
        for static, value in zip(self.inputs, inputs, strict=True):
            static.copy_(value)
        self.calls += 1
        if self.calls <= CALLS_BEFORE_CAPTURE:
            # A capture that fails can spoil CUDA's state, so what would fail it is refused here.
            with self._on_own_stream(), _refusing_waits(self.calls == CALLS_BEFORE_CAPTURE):
                self.function(*self.inputs)
            return
        if self.graph is None:
            self.graph = self._record()
        self.graph.replay()

    def _record(self) -> torch.cuda.CUDAGraph:
        """It runs nothing. Ray's threads may call CUDA meanwhile, hence `thread_local`."""
        graph = torch.cuda.CUDAGraph()
        with (
            self._on_own_stream(),
            _without_collection(),
            torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
        ):
            self.function(*self.inputs)
        return graph

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        usual = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(usual)
        try:
            with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
                yield
        finally:
            usual.wait_stream(self.stream)


@contextmanager
def _refusing_waits(refuse: bool) -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error" if refuse else before)
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _without_collection() -> Iterator[None]:
    """To free an older graph calls CUDA, which would end the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
