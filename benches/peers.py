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
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

# One call to measure, with the fields of `Case` and `Op` in `harness/src`.
Case: TypeAlias = dict[str, Any]
Call: TypeAlias = Callable[[], Any]

DTYPES = {"u8": "uint8", "f16": "float16", "f32": "float32", "f64": "float64", "i64": "int64"}

# These take inputs in any order of axes, and may leave their result in any.
ELEMENTWISE = {"add", "mul", "exp", "tanh", "sin", "sigmoid", "softmax"}

# These take inputs in any order of axes too.
REDUCTIONS = {"sum", "mean", "max", "argmax"}

# As in `harness/src/clock.rs`, which gives the reasons.
MIN_SAMPLE_SECONDS = 50e-6
MIN_SAMPLES = 5


@dataclass
class Spellings:
    """A peer's ways to make one call, and the untimed step that makes an array of the result."""

    calls: list[Call]
    to_numpy: Callable[[Any], Array] = np.asarray


def with_numpy(case: Case, inputs: list[Array], _threads: int) -> Spellings:
    """Return NumPy's calls for a case. The first defines what a movement must give."""
    x = inputs[0]
    calls: list[Call] = []
    match case:
        case {"op": "tile", "repeats": repeats}:
            calls = [lambda: np.tile(x, repeats)]
        case {"op": "permute", "axes": axes}:
            calls = [lambda: x.transpose(axes).copy()]
        case {"op": "flip", "axes": [axis]}:
            backwards = np.arange(x.shape[axis])[::-1].copy()
            calls = [lambda: np.flip(x, axis).copy(), lambda: x.take(backwards, axis)]
        case {"op": "cat", "axis": axis}:
            calls = [lambda: np.concatenate(inputs, axis)]
        case {"op": "pad", "before": before, "after": after, "mode": mode}:
            widths = list(zip(before, after, strict=True))
            calls = [lambda: np.pad(x, widths, mode)]
        case {"op": "roll", "shifts": shifts, "axes": axes}:
            calls = [lambda: np.roll(x, shifts, axes)]
        case {"op": "repeat_interleave", "repeats": [count], "axis": axis}:
            shape = repeated_shape(x, count, axis)
            calls = [
                lambda: x.repeat(count, axis),
                lambda: np.stack([x] * count, axis + 1).reshape(shape),
            ]
        case {"op": "index_select", "axis": axis}:
            key = (slice(None),) * axis + (inputs[1],)
            calls = [lambda: x.take(inputs[1], axis), lambda: np.ascontiguousarray(x[key])]
        case {"op": "cast", "to": to}:
            calls = [lambda: x.astype(DTYPES[to])]
        case {"op": "add"}:
            calls = [lambda: x + inputs[1]]
        case {"op": "mul"}:
            calls = [lambda: x * inputs[1]]
        case {"op": "exp" | "tanh" | "sin" as name}:
            function = getattr(np, name)
            calls = [lambda: function(x)]
        case {"op": "sigmoid"}:
            calls = [lambda: 1 / (1 + np.exp(-x))]
        case {"op": "softmax", "axis": axis}:
            calls = [lambda: numpy_softmax(x, axis)]
        case {"op": "sum" | "mean" | "max" as name, "axes": axes}:
            method, over = getattr(x, name), tuple(axes)
            calls = [lambda: np.asarray(method(over), order="C")]
        case {"op": "argmax", "axis": axis}:
            calls = [lambda: np.asarray(x.argmax(axis), order="C")]
        case {"op": "matmul"}:
            calls = [lambda: x @ inputs[1]]
    return Spellings(calls)


def numpy_softmax(x: Array, axis: int) -> Array:
    """Return the softmax of `x`, with one temporary of its size."""
    y: Array = x - x.max(axis, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(axis, keepdims=True)
    return y


def with_torch(case: Case, inputs: list[Array], threads: int) -> Spellings:
    """Return PyTorch's calls for a case."""
    import torch

    torch.set_num_threads(threads)
    tensors = [torch.from_numpy(array).clone() for array in inputs]
    x = tensors[0]
    calls: list[Call] = []
    match case:
        case {"op": "tile", "repeats": repeats}:
            calls = [lambda: x.tile(repeats)]
        case {"op": "tile_grad", "shape": shape, "repeats": repeats}:
            leaf = torch.zeros(shape, dtype=x.dtype, requires_grad=True)
            # Calling the graph's one node spares PyTorch the cost of its autograd engine.
            backward = leaf.tile(repeats).grad_fn
            calls = [lambda: backward(x)]
        case {"op": "permute", "axes": axes}:
            calls = [lambda: x.permute(axes).contiguous()]
        case {"op": "flip", "axes": [axis]}:
            backwards = torch.arange(x.shape[axis]).flip(0)
            calls = [lambda: x.flip(axis), lambda: x.index_select(axis, backwards)]
        case {"op": "cat", "axis": axis}:
            calls = [lambda: torch.cat(tensors, axis)]
        case {"op": "pad", "mode": "constant"}:
            widths = widths_from_last_axis(case)
            calls = [lambda: torch.nn.functional.pad(x, widths)]
        case {"op": "roll", "shifts": shifts, "axes": axes}:
            calls = [lambda: x.roll(shifts, axes)]
        case {"op": "repeat_interleave", "repeats": [count], "axis": axis}:
            calls = [
                lambda: x.repeat_interleave(count, axis),
                lambda: torch.stack([x] * count, axis + 1).flatten(axis, axis + 1),
            ]
        case {"op": "index_select", "axis": axis}:
            key = (slice(None),) * axis + (tensors[1],)
            calls = [lambda: x.index_select(axis, tensors[1]), lambda: x[key].contiguous()]
        case {"op": "cast", "to": to}:
            dtype = getattr(torch, DTYPES[to])
            calls = [lambda: x.to(dtype)]
        case {"op": "add" | "mul" | "exp" | "tanh" | "sin" | "sigmoid" as name}:
            function = getattr(torch, name)
            calls = [lambda: function(*tensors)]
        case {"op": "softmax", "axis": axis}:
            calls = [lambda: x.softmax(axis)]
        case {"op": "sum" | "mean" | "max" as name, "axes": axes}:
            method = getattr(x, "amax" if name == "max" else name)
            calls = [lambda: method(axes).contiguous()]
        case {"op": "argmax", "axis": axis}:
            calls = [lambda: x.argmax(axis), lambda: x.max(axis).indices]
        case {"op": "matmul"}:
            calls = [lambda: x @ tensors[1]]
    return Spellings(calls, torch.Tensor.numpy)


def with_paddle(case: Case, inputs: list[Array], _threads: int) -> Spellings:
    """Return Paddle's calls for a case. Its threads follow `OMP_NUM_THREADS`."""
    import paddle

    tensors = [paddle.to_tensor(array, place=paddle.CPUPlace()) for array in inputs]
    x = tensors[0]
    calls: list[Call] = []
    match case:
        case {"op": "tile", "repeats": repeats}:
            calls = [lambda: paddle.tile(x, repeats)]
        case {"op": "permute", "axes": axes}:
            calls = [lambda: paddle.transpose(x, axes).contiguous()]
        # Paddle has no kernel that flips bytes.
        case {"op": "flip", "axes": axes} if case["dtype"] != "u8":
            calls = [lambda: paddle.flip(x, axes)]
        case {"op": "cat", "axis": axis}:
            calls = [lambda: paddle.concat(tensors, axis)]
        case {"op": "pad", "before": before, "after": after, "mode": "constant"}:
            widths = [width for pair in zip(before, after, strict=True) for width in pair]
            calls = [lambda: paddle.nn.functional.pad(x, widths)]
        case {"op": "roll", "shifts": shifts, "axes": axes}:
            calls = [lambda: paddle.roll(x, shifts, axes)]
        case {"op": "repeat_interleave", "repeats": [count], "axis": axis}:
            calls = [lambda: paddle.repeat_interleave(x, count, axis)]
        case {"op": "index_select", "axis": axis}:
            calls = [
                lambda: paddle.index_select(x, tensors[1], axis),
                lambda: paddle.gather(x, tensors[1], axis),
            ]
        case {"op": "cast", "to": to}:
            calls = [lambda: x.astype(DTYPES[to])]
    return Spellings(calls, paddle.Tensor.numpy)


def with_onnxruntime(case: Case, inputs: list[Array], threads: int) -> Spellings:
    """Return a run of a one-node graph for a case, if ONNX has its op."""
    import onnxruntime
    from onnx import helper, numpy_helper

    def element(dtype: npt.DTypeLike) -> int:
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    lists: list[list[int]] = []
    attributes: dict[str, Any] = {}
    result = element(inputs[0].dtype)
    match case:
        case {"op": "tile", "repeats": repeats}:
            op, lists = "Tile", [repeats]
        case {"op": "permute", "axes": axes}:
            op, attributes = "Transpose", {"perm": axes}
        case {"op": "flip", "axes": [axis]}:
            op, lists = "Slice", [[-1], [np.iinfo(np.int64).min], [axis], [-1]]
        case {"op": "cat", "axis": axis}:
            op, attributes = "Concat", {"axis": axis}
        case {"op": "pad", "before": before, "after": after, "mode": mode}:
            op, lists, attributes = "Pad", [before + after], {"mode": mode}
        case {"op": "index_select", "axis": axis}:
            op, attributes = "Gather", {"axis": axis}
        case {"op": "cast", "to": to}:
            result = element(DTYPES[to])
            op, attributes = "Cast", {"to": result}
        case _:
            return Spellings([])

    feed = {f"x{i}": array for i, array in enumerate(inputs)}
    fed = [helper.make_tensor_value_info(n, element(x.dtype), x.shape) for n, x in feed.items()]
    fixed = [numpy_helper.from_array(np.array(c, np.int64), f"c{i}") for i, c in enumerate(lists)]
    node = helper.make_node(op, [value.name for value in fed + fixed], ["y"], **attributes)
    outputs = [helper.make_tensor_value_info("y", result, None)]
    graph = helper.make_graph([node], op, fed, outputs, fixed)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return Spellings([lambda: session.run(["y"], feed)[0]])


PEERS = {
    "numpy": with_numpy,
    "torch": with_torch,
    "paddlepaddle": with_paddle,
    "onnxruntime": with_onnxruntime,
}


def repeated_shape(x: Array, count: int, axis: int) -> list[int]:
    """Return the shape of `x` with each index of an axis repeated."""
    return [n * count if a == axis else n for a, n in enumerate(x.shape)]


def widths_from_last_axis(case: Case) -> list[int]:
    """Return a pad's widths in PyTorch's order."""
    pairs = list(zip(case["before"], case["after"], strict=True))
    return [width for pair in reversed(pairs) for width in pair]


def tiled_shape(case: Case) -> tuple[int, ...]:
    """Return the shape of a tile's output."""
    return tuple(n * r for n, r in zip(case["shape"], case["repeats"], strict=True))


def split_copies(case: Case, tiled: Array) -> Array:
    """View a tiled array with the repeat axes first, so that each index into them is one copy."""
    axes = [n for pair in zip(case["repeats"], case["shape"], strict=True) for n in pair]
    return tiled.reshape(axes).transpose(*range(0, len(axes), 2), *range(1, len(axes), 2))


def random_values(case: Case) -> Array:
    """Return a case's first input: random bits, or floats between -1 and 1."""
    shape = tiled_shape(case) if case["op"] == "tile_grad" else tuple(case["shape"])
    dtype = np.dtype(DTYPES[case["dtype"]])
    rng = np.random.default_rng()
    if dtype.kind == "f":
        return (rng.random(shape, np.float32) * 2 - 1).astype(dtype)
    return (
        np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape).copy()
    )


def random_inputs(case: Case) -> list[Array]:
    """Return all the inputs of a case."""
    inputs = [random_values(case) for _ in range(case.get("inputs", 1))]
    if case["op"] == "index_select":
        bound = case["shape"][case["axis"]]
        inputs.append(np.random.default_rng().integers(bound, size=case["indices"]))
    if case["op"] in ("add", "mul"):
        shape = [1 if a in case.get("broadcast", []) else n for a, n in enumerate(case["shape"])]
        inputs.append(random_values(case | {"shape": shape}))
    if case["op"] == "matmul":
        *batch, _, depth = case["shape"]
        other = random_values(case | {"shape": [*batch, case["columns"], depth]}).mT
        inputs.append(other.copy() if case["stored"] == "rows" else other)
    if order := case.get("order"):
        inputs[0] = inputs[0].transpose(order).copy().transpose(np.argsort(order))
    return inputs


def is_right(case: Case, inputs: list[Array], y: Array) -> bool:
    """Say whether `y` is the row-major result of a case."""
    x = inputs[0]
    if case["op"] in ELEMENTWISE:
        exact = with_numpy(case, [a.astype(np.float64) for a in inputs], 1).calls[0]()
        error = 1e-2 if y.itemsize < 4 else 1e-4
        return (y.dtype, y.shape) == (x.dtype, x.shape) and np.allclose(
            y, exact, error, error / 1e4
        )
    if case["op"] == "matmul":
        exact = x.astype(np.float64) @ inputs[1].astype(np.float64)
        allowed = np.finfo(x.dtype).eps * x.shape[-1] * 2
        return y.shape == exact.shape and np.allclose(y, exact, 0, allowed)
    if case["op"] in REDUCTIONS:
        exact = with_numpy(case, [x.astype(np.float64)], 1).calls[0]()
        slack = np.finfo(x.dtype).eps * (x.size // y.size) * 2 if case["op"] == "sum" else 1e-3
        return y.shape == exact.shape and bool((abs(y - exact) <= slack).all())
    if y.dtype != DTYPES[case.get("to") or case["dtype"]] or not y.flags.c_contiguous:
        return False
    match case["op"]:
        case "tile":
            return y.shape == tiled_shape(case) and bool((split_copies(case, y) == x).all())
        case "tile_grad":
            total = split_copies(case, x).sum(tuple(range(x.ndim)), np.float64)
            slack = np.finfo(y.dtype).eps * (x.size // y.size) * 2
            return y.shape == total.shape and bool((abs(y - total) <= slack).all())
    return bool(np.array_equal(y, with_numpy(case, inputs, 1).calls[0]()))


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
    """Check a peer's results for a case and return its best time, or `None` if it lacks the op."""
    # Only dense inputs are made here, and those that are joined have one shape.
    any_order = case["op"] in ELEMENTWISE | REDUCTIONS
    lacking = ("steps", "last") if any_order else ("order", "steps", "last")
    if any(case.get(field) for field in lacking):
        return None
    inputs = random_inputs(case)
    spellings = PEERS[package](case, inputs, threads)
    if not all(is_right(case, inputs, spellings.to_numpy(call())) for call in spellings.calls):
        sys.exit(f"{package} gave a wrong result")
    return min((median_micros(seconds, call) for call in spellings.calls), default=None)


def main() -> None:
    """Answer the jobs on standard input."""
    package, threads = sys.argv[1:]
    print(version(package), flush=True)
    for job in map(json.loads, sys.stdin):
        for case in job["cases"]:
            print(json.dumps(measure(package, int(threads), case, job["seconds"])), flush=True)


if __name__ == "__main__":
    main()
