"""The runner for axten's Python peers: `peers.py PACKAGE THREADS` times one of them.

It speaks the protocol of `Job` in `harness/src/job.rs`, and is started by `cargo xtask bench`.
Each peer imports its package late, so that a process holds the threads and allocator of one only.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

DTYPES = {"u8": "uint8", "f16": "float16", "f32": "float32", "i64": "int64"}

# As in `harness/src/clock.rs`, which gives the reasons.
MIN_SAMPLE_SECONDS = 50e-6
MIN_SAMPLES = 5


class Case(TypedDict):
    """One call to measure."""

    op: str
    dtype: str
    shape: list[int]
    repeats: NotRequired[list[int]]


@dataclass
class Call:
    """A call to time, and the untimed step that turns its result into a NumPy array."""

    run: Callable[[], Any]
    to_numpy: Callable[[Any], Array] = np.asarray


def with_numpy(case: Case, x: Array, _threads: int) -> Call | None:
    """Return NumPy's call for a case, if it has one."""
    match case:
        case {"op": "tile", "repeats": repeats}:
            return Call(lambda: np.tile(x, repeats))
    return None


def with_torch(case: Case, x: Array, threads: int) -> Call | None:
    """Return PyTorch's call for a case, if it has one."""
    import torch

    torch.set_num_threads(threads)
    tensor = torch.from_numpy(x).clone()
    match case:
        case {"op": "tile", "repeats": repeats}:
            return Call(lambda: tensor.tile(repeats), torch.Tensor.numpy)
        case {"op": "tile_grad", "shape": shape, "repeats": repeats}:
            leaf = torch.zeros(shape, dtype=tensor.dtype, requires_grad=True)
            # Calling the graph's one node spares PyTorch the cost of its autograd engine.
            backward = leaf.tile(repeats).grad_fn
            return Call(lambda: backward(tensor), torch.Tensor.numpy)
    return None


def with_paddle(case: Case, x: Array, _threads: int) -> Call | None:
    """Return Paddle's call for a case, if it has one. Its threads follow `OMP_NUM_THREADS`."""
    import paddle

    tensor = paddle.to_tensor(x, place=paddle.CPUPlace())
    match case:
        case {"op": "tile", "repeats": repeats}:
            return Call(lambda: paddle.tile(tensor, repeats), paddle.Tensor.numpy)
    return None


def with_onnxruntime(case: Case, x: Array, threads: int) -> Call | None:
    """Return a run of a one-node graph for a case, if ONNX has its op."""
    import onnxruntime
    from onnx import helper, numpy_helper

    match case:
        case {"op": "tile", "repeats": repeats}:
            node = helper.make_node("Tile", ["x", "repeats"], ["y"])
            constants = [numpy_helper.from_array(np.array(repeats, np.int64), "repeats")]
        case _:
            return None

    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs = [helper.make_tensor_value_info("x", element, x.shape)]
    outputs = [helper.make_tensor_value_info("y", element, None)]
    graph = helper.make_graph([node], case["op"], inputs, outputs, constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return Call(lambda: session.run(["y"], {"x": x})[0])


PEERS = {
    "numpy": with_numpy,
    "torch": with_torch,
    "paddlepaddle": with_paddle,
    "onnxruntime": with_onnxruntime,
}


def tiled_shape(case: Case) -> tuple[int, ...]:
    """Return the shape of a tile's output."""
    return tuple(n * r for n, r in zip(case["shape"], case["repeats"], strict=True))


def split_copies(case: Case, tiled: Array) -> Array:
    """View a tiled array with the repeat axes first, so that each index into them is one copy."""
    axes = [n for pair in zip(case["repeats"], case["shape"], strict=True) for n in pair]
    return tiled.reshape(axes).transpose(*range(0, len(axes), 2), *range(1, len(axes), 2))


def random_input(case: Case) -> Array:
    """Return an input of random bits, or of floats between -1 and 1."""
    shape = tiled_shape(case) if case["op"] == "tile_grad" else tuple(case["shape"])
    dtype = np.dtype(DTYPES[case["dtype"]])
    rng = np.random.default_rng()
    if dtype.kind == "f":
        return (rng.random(shape, np.float32) * 2 - 1).astype(dtype)
    return (
        np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape).copy()
    )


def is_right(case: Case, x: Array, y: Array) -> bool:
    """Say whether `y` is the row-major result of a case on `x`."""
    if y.dtype != x.dtype or not y.flags.c_contiguous:
        return False
    match case["op"]:
        case "tile":
            return y.shape == tiled_shape(case) and bool((split_copies(case, y) == x).all())
        case "tile_grad":
            total = split_copies(case, x).sum(tuple(range(x.ndim)), np.float64)
            slack = np.finfo(y.dtype).eps * (x.size // y.size) * 2
            return y.shape == total.shape and bool((abs(y - total) <= slack).all())
    return False


def median_micros(seconds: float, run: Callable[[], Any]) -> float:
    """Return the median time of a call and the drop of its result, after a warm-up."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return time.perf_counter() - start

    start = time.perf_counter()
    calls = 1
    while time.perf_counter() - start < seconds / 4:
        if sample(calls) < MIN_SAMPLE_SECONDS:
            calls *= 2

    samples: list[float] = []
    while len(samples) < MIN_SAMPLES or time.perf_counter() - start < seconds:
        samples.append(sample(calls))
    return statistics.median(samples) * 1e6 / calls


def measure(package: str, threads: int, case: Case, seconds: float) -> float | None:
    """Check a peer's result for a case and return its time, or `None` if it has no such op."""
    x = random_input(case)
    call = PEERS[package](case, x, threads)
    if call is None:
        return None
    if not is_right(case, x, call.to_numpy(call.run())):
        sys.exit(f"{package} gave a wrong result")
    return median_micros(seconds, call.run)


def main() -> None:
    """Answer the job on standard input."""
    package, threads = sys.argv[1:]
    job = json.load(sys.stdin)
    print(version(package), flush=True)
    for case in job["cases"]:
        print(json.dumps(measure(package, int(threads), case, job["seconds"])), flush=True)


if __name__ == "__main__":
    main()
