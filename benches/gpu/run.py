#!/usr/bin/env python3
"""Tests and times axten on this machine's GPU, and ends with one table.

The exit status is 1 if a test or a runner failed. A missed target shows only in the table.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scoreboard import Timing, check_row, render, timing_rows

HERE = Path(__file__).resolve().parent

# When each stage must be over, in seconds from the start. Time that one leaves goes to the next.
DEADLINES = {"tests": 130, "sanitizer": 190, "axten": 290, "torch": 385, "cupy": 465}

SECONDS_PER_CASE = 0.1

# Enough calls between two waits for the wait to be under a hundredth of the time.
CALLS = {"tiny": 1000, "large": 20}


@dataclass
class Session:
    """Runs the stages against one clock."""

    rehearsal: bool
    start: float
    failed: bool = False

    def run(
        self, stage: str, command: list[Any], job: object = None, **env: str
    ) -> tuple[str, str]:
        """Run a command, and return how it ended and, if it had a job, what it answered."""
        print(
            f"== {time.monotonic() - self.start:.0f} s: {' '.join(map(str, command))}", flush=True
        )
        pipe = None if job is None else subprocess.PIPE
        with subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            text=True,
            env=os.environ | env,
            start_new_session=True,
        ) as child:
            try:
                left = max(self.start + DEADLINES[stage] - time.monotonic(), 0)
                answer, _ = child.communicate(None if job is None else json.dumps(job), left)
                result = "passed" if child.returncode == 0 else f"FAILED ({child.returncode})"
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
                os.killpg(child.pid, signal.SIGKILL)
                if isinstance(stop, KeyboardInterrupt):
                    raise
                answer, result = child.communicate()[0], "OUT OF TIME"
        self.failed |= result != "passed"
        return result, answer or ""

    def test(self) -> list[list[str]]:
        """Run the device tests, and a short part of them under compute-sanitizer."""
        tests = [HERE / "tests" / "axten", "--test-threads=1", "--nocapture"]
        size = "short" if self.rehearsal else "large"
        result, _ = self.run("tests", tests, AXTEN_SUITE_SIZE=size)
        rows = [check_row(f"device tests, {size} suite", result)]
        # Those left out need no GPU.
        result, _ = self.run("tests", [HERE / "tests" / "backend", "--skip", "compiler::"])
        rows.append(check_row("the backend's own tests", result))

        folders = [os.environ["PATH"], f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
        sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
        for tool, part in [("memcheck", "conformance::"), ("racecheck", "shared_memory")]:
            result = "skipped: not installed"
            if sanitizer:
                # The driver's errors reach axten, which reports them or expects them.
                options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
                command = [sanitizer, *options, *tests, part]
                result, _ = self.run("sanitizer", command, AXTEN_SUITE_SIZE="short")
            rows.append(check_row(f"compute-sanitizer {tool}", result))
        return rows

    def measure(self, library: str, size: str, cases: list[Any]) -> tuple[str, list[float | None]]:
        """Return a library's version and its time for each case."""
        runner: list[Any] = [HERE / "time-device", "cuda:0"]
        if library != "axten":
            device = "cpu" if self.rehearsal else "cuda"
            runner = [sys.executable, HERE / "device_peers.py", library, device]
        calls, seconds = (1, 0.002) if self.rehearsal else (CALLS[size], SECONDS_PER_CASE)
        job = {"cases": cases, "seconds": seconds}
        version, *lines = self.run(library, [*runner, str(calls)], job)[1].splitlines() or ["?"]
        return version, [*map(json.loads, lines), *[None] * (len(cases) - len(lines))]

    def benchmark(self) -> tuple[str, list[Timing]]:
        """Time every case with every library, and return their versions too."""
        entries = json.loads((HERE / "cases.json").read_text())
        for entry in entries:
            if self.rehearsal:
                entry["case"] = entry["miniature"]
                entry["floor"] = entry["floor"] and entry["floor"] | {"bytes": 4096}
            entry["case"] = entry["case"] | {"miniature": entry["miniature"]}
            entry["floors"] = []

        versions = {}
        for library in ("axten", "torch", "cupy"):
            for size in CALLS:
                chosen = [e for e in entries if (e["floor"] is None) == (size == "tiny")]
                floors = [e["floor"] for e in chosen if e["floor"] and library != "axten"]
                version, times = self.measure(library, size, floors + [e["case"] for e in chosen])
                versions[library] = version
                for entry, figure in zip(chosen, times[: len(floors)], strict=False):
                    entry["floors"] += [figure] if figure else []
                for entry, figure in zip(chosen, times[len(floors) :], strict=True):
                    entry[library] = figure

        timings = [
            Timing(
                e["case"]["name"],
                e["case"]["op"],
                e["floor"] and e["floor"]["op"],
                e["axten"],
                e["torch"],
                e["cupy"],
                min(e["floors"], default=None),
            )
            for e in entries
        ]
        return ", ".join(f"{name} {version}" for name, version in versions.items()), timings


def describe_gpu() -> str:
    """Return the GPU's name and driver, as far as `nvidia-smi` tells them."""
    if not shutil.which("nvidia-smi"):
        return "Unknown GPU"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=5, check=False)
    return "; ".join(answer.stdout.splitlines())


def main() -> None:
    """Run every stage, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny cases, and the peers on the CPU"
    )
    session = Session(parser.parse_args().rehearse, time.monotonic())
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("AXTEN_CACHE_DIR", cache)
        os.environ |= {"AXTEN_REQUIRE_CUDA": "1", "AXTEN_EXAMPLES": str(HERE / "examples")}
        # axten finds the NVRTC that came with PyTorch through its environment.
        os.environ.setdefault("VIRTUAL_ENV", sysconfig.get_path("data"))
        checks = session.test()
        versions, timings = session.benchmark()

    machine = "A REHEARSAL, whose figures mean nothing" if session.rehearsal else describe_gpu()
    print(f"\n{machine}. {versions}. {time.monotonic() - session.start:.0f} s.")
    print("The speed-up is over PyTorch. The floor fills (tile) or copies as many bytes.\n")
    print(render([*checks, *timing_rows(timings)]))
    sys.exit(session.failed)


if __name__ == "__main__":
    main()
