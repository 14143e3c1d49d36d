"""The runner for the peers on a device: `device_peers.py PACKAGE DEVICE CALLS LOCK`.

It speaks the protocol of `peers.py` and takes its calls from there, so an op that is added there is
timed here too. It also knows the two floors, as the ops `fill` and `copy`. On the device `cpu`,
which is for rehearsals, NumPy stands in for CuPy. `CALLS` and `LOCK` are as for `time-device`.
"""

import fcntl
import importlib
import importlib.util
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import peers
from peers import Array, Call, Case


@dataclass
class Peer:
    """A library, set up to work on one device."""

    version: str
    calls: Callable[[Case, list[Array]], list[Call]]
    floors: Callable[[int], dict[str, Call]]
    to_numpy: Callable[[Any], Array]
    synchronize: Callable[[], None]
    empty_pool: Callable[[], None]


def open_torch(device: str) -> Peer:
    """Return PyTorch."""
    import torch

    torch.set_default_device(device)

    def calls(case: Case, inputs: list[Array]) -> list[Call]:
        # `from_numpy` is the one constructor that ignores the default device.
        with mock.patch.object(torch, "from_numpy", torch.tensor):
            return peers.with_torch(case, inputs, 1).calls

    def floors(size: int) -> dict[str, Call]:
        source, target = (torch.ones(-(-size // 4), dtype=torch.int32) for _ in range(2))
        return {"fill": partial(target.fill_, 7), "copy": partial(target.copy_, source)}

    wait = torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize
    return Peer(
        torch.__version__, calls, floors, lambda y: y.cpu().numpy(), wait, torch.cuda.empty_cache
    )


def open_cupy(device: str) -> Peer:
    """Return CuPy, whose calls are NumPy's in a second copy of `peers` that has it as `np`."""
    cupy = importlib.import_module("numpy" if device == "cpu" else "cupy")
    twin: Any = importlib.util.module_from_spec(spec := peers.__spec__)
    assert spec.loader
    spec.loader.exec_module(twin)
    twin.np = cupy

    def calls(case: Case, inputs: list[Array]) -> list[Call]:
        return list(twin.with_numpy(case, [cupy.asarray(x) for x in inputs], 1).calls)

    def floors(size: int) -> dict[str, Call]:
        source, target = cupy.ones(size, "uint8"), cupy.ones(size, "uint8")
        # CuPy fills with zeros by the driver's memset, and copies by its memcpy.
        return {"fill": partial(target.fill, 0), "copy": partial(cupy.copyto, target, source)}

    if device == "cpu":
        return Peer(f"(NumPy {cupy.__version__})", calls, floors, cupy.asarray, no_op, no_op)
    wait, empty = (
        cupy.cuda.runtime.deviceSynchronize,
        cupy.get_default_memory_pool().free_all_blocks,
    )
    return Peer(cupy.__version__, calls, floors, cupy.asnumpy, wait, empty)


def no_op() -> None:
    """Do nothing."""


def right_calls(peer: Peer, case: Case, inputs: list[Array]) -> list[Call]:
    """Return the calls for a case that give the right result on its miniature.

    At full size, NumPy would take longer to check the peers than the whole run may last.
    """
    small = case["miniature"]
    few = peers.random_inputs(small)
    verdicts = [
        peers.is_right(small, few, peer.to_numpy(call())) for call in peer.calls(small, few)
    ]
    calls = peer.calls(case, inputs) if any(verdicts) else []
    return [call for call, is_right in zip(calls, verdicts, strict=False) if is_right]


def measure(peer: Peer, case: Case, count: int, seconds: float, lock: str) -> float | None:
    """Return the time of a peer's best call for a case, or `None` if it has none."""

    def sample(call: Call) -> None:
        for _ in range(count):
            call()
        peer.synchronize()

    def micros(call: Call) -> float:
        sample(call)
        return peers.median_micros(seconds, partial(sample, call)) / count

    is_floor = case["op"] in ("fill", "copy")
    inputs = [] if is_floor else peers.random_inputs(case)
    with open(lock, "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        peer.empty_pool()
        if is_floor:
            return micros(peer.floors(case["bytes"])[case["op"]])
        return min(map(micros, right_calls(peer, case, inputs)), default=None)


def main() -> None:
    """Answer the job on standard input."""
    package, device, count, lock = sys.argv[1:]
    job = json.load(sys.stdin)
    peer = {"torch": open_torch, "cupy": open_cupy}[package](device)
    print(peer.version, flush=True)
    for case in job["cases"]:
        try:
            figure = measure(peer, case, int(count), job["seconds"], lock)
        # A peer's trouble with one case is no reason to lose the others.
        except Exception as error:
            print(f"{package} failed on {case}: {error!r}", file=sys.stderr)
            figure = None
        print(json.dumps(figure), flush=True)


if __name__ == "__main__":
    main()
