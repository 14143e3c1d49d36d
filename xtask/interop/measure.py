"""Times 1 GiB through each format, beside NumPy and the safetensors package. Needs Linux.

Each sample is one call in a new process, so no library has memory to recycle. Files are in the
page cache, and no library waits for the disk.
"""

import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import axten_py as axten
import numpy as np
import safetensors.numpy

SAMPLES = 3
SIDE = 1 << 14

Save = Callable[[Path, Any], object]
Load = Callable[[Path], object]

SAVES: dict[str, tuple[Save, Save]] = {
    "npy": (lambda path, x: axten.save_npy(path, axten.Held(x)), np.save),
    "npz": (lambda path, x: axten.save_npz(path, {"x": axten.Held(x)}), np.savez),
    "safetensors": (
        lambda path, x: axten.save_safetensors(path, {"x": axten.Held(x)}, {}),
        lambda path, x: safetensors.numpy.save_file({"x": np.ascontiguousarray(x)}, path),
    ),
}
LOADS: dict[str, tuple[Load, Load]] = {
    "npy": (axten.load_npy, np.load),
    "npz": (axten.load_npz, lambda path: dict(np.load(path))),
    "safetensors": (axten.load_safetensors, safetensors.numpy.load_file),
}


def mebibytes(field: str) -> float:
    """Read one of this process's memory figures."""
    [kib] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def sample(call: Callable[..., object], *args: object) -> tuple[float, float]:
    """Give one call's milliseconds, and the MiB that it adds to the peak."""
    results: Any = multiprocessing.SimpleQueue()
    # A virtual machine gives idle pages back to its host, and the call that next touches them can
    # take five times as long. So they are touched here.
    np.ones(3 << 29, np.uint8)

    def child() -> None:
        before, start = mebibytes("VmRSS"), time.perf_counter()
        result = call(*args)
        results.put(((time.perf_counter() - start) * 1e3, mebibytes("VmHWM") - before))
        del result

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit("a call failed")
    figures: tuple[float, float] = results.get()
    return figures


def row(label: str, calls: tuple[Any, ...], path: Path, *args: object, new: bool = False) -> None:
    """Print each call's median time and largest peak. The calls take turns."""
    samples: list[list[tuple[float, float]]] = [[] for _ in calls]
    for _ in range(SAMPLES):
        for call, own in zip(calls, samples, strict=True):
            if new:
                path.unlink(missing_ok=True)
            own.append(sample(call, path, *args))
    times = [f"{statistics.median(ms for ms, _ in own):.1f}" for own in samples]
    peaks = [f"{max(peak for _, peak in own):.0f}" for own in samples]
    blank = [""] * (2 - len(calls))
    print("|", " | ".join([label, *times, *blank, *peaks, *blank]), "|", flush=True)


def main() -> None:
    """Print the table, with files in the folder that the argument names."""
    x = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    print("| 1 GiB of f32 | axten, ms | peer, ms | axten, MiB | peer, MiB |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for kind, saves in SAVES.items():
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
            path = Path(folder) / f"x.{kind}"
            row(f"{kind}: save a flipped view", saves, path, x[::-1], new=True)
            row(f"{kind}: save a new file", saves, path, x, new=True)
            row(f"{kind}: save over a file", saves, path, x)
            row(f"{kind}: load", LOADS[kind], path)
            if kind == "safetensors":
                row(f"{kind}: map", (axten.map_safetensors,), path)


if __name__ == "__main__":
    main()
