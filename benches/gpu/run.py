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
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scoreboard import Draw, Timing, check_row, describe_sweep, render, timing_rows

HERE = Path(__file__).resolve().parent

LIBRARIES = ("axten", "torch", "cupy")

# When each stage must be over, in seconds from the start. Time that one leaves goes to the next.
DEADLINES = {"tests": 170, "sanitizer": 200, "axten": 250, "torch": 330, "cupy": 400, "sweep": 465}

SECONDS_PER_CASE = 0.04

# Making inputs and checking results take most of the time, so runners share the large cases.
RUNNERS = {"tiny": 1, "large": min(6, os.cpu_count() or 1)}

# Enough calls between two waits for the wait to be under a hundredth of the time.
CALLS = {"tiny": 1000, "large": 20}


@dataclass
class Session:
    """Runs the stages against one clock."""

    rehearsal: bool
    start: float
    scratch: str
    failed: bool = False

    def run(
        self, stage: str, command: list[Any], job: object = None, **env: str
    ) -> tuple[str, str]:
        """Run a command, and return how it ended and, if it had a job, what it answered."""
        line = f"== {time.monotonic() - self.start:.0f} s: {' '.join(map(str, command))}\n"
        print(line, end="", flush=True)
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
        """Run the device tests."""
        size = "short" if self.rehearsal else "large"
        tests = [HERE / "tests" / "axten", "--test-threads=1", "--nocapture"]
        result, _ = self.run("tests", tests, AXTEN_SUITE_SIZE=size)
        rows = [check_row(f"device tests, {size} suite", result)]
        # Those left out need no GPU.
        backend = [HERE / "tests" / "backend", "--skip", "compiler::"]
        result, _ = self.run("tests", backend, AXTEN_SUITE_SIZE=size)
        rows.append(check_row("the backend's own tests", result))
        return rows

    def sanitize(self) -> list[list[str]]:
        """Run a short part of the tests under compute-sanitizer."""
        rows = []
        folders = [os.environ["PATH"], f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
        sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
        for tool, program, part in [
            ("memcheck", "axten", "conformance::"),
            ("memcheck", "backend", "large::"),
            ("racecheck", "axten", "shared_memory"),
            ("racecheck", "backend", "large::"),
        ]:
            result = "skipped: not installed"
            if sanitizer:
                # The driver's errors reach axten, which reports them or expects them.
                options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
                command = [sanitizer, *options, HERE / "tests" / program, part]
                result, _ = self.run("sanitizer", command, AXTEN_SUITE_SIZE="short")
            rows.append(check_row(f"compute-sanitizer {tool}: {part}", result))
        return rows

    def measure(self, library: str, size: str, cases: list[Any]) -> tuple[str, list[float | None]]:
        """Return a library's version and its time for each case."""
        runner: list[Any] = [HERE / "time-device", "cuda:0"]
        if library in ("torch", "cupy"):
            device = "cpu" if self.rehearsal else "cuda"
            runner = [sys.executable, HERE / "device_peers.py", library, device]
        calls, seconds = (1, 0.002) if self.rehearsal else (CALLS[size], SECONDS_PER_CASE)
        runner += [str(calls), f"{self.scratch}/lock"]
        times: list[float | None] = [None] * len(cases)

        def run_share(first: int) -> str:
            share = range(first, len(cases), RUNNERS[size])
            job = {"cases": [cases[nth] for nth in share], "seconds": seconds}
            version, *lines = self.run(library, runner, job)[1].splitlines() or ["?"]
            for nth, line in zip(share, lines, strict=False):
                times[nth] = json.loads(line)
            return version

        with ThreadPoolExecutor(RUNNERS[size]) as pool:
            version, *_ = pool.map(run_share, range(RUNNERS[size]))
        return version, times

    def sweep(self) -> list[Draw]:
        """Time the random cases, beside a plain copy. They have no miniatures to rehearse with."""
        entries = json.loads((HERE / "sweep.json").read_text())
        plain = {"op": "contiguous", "dtype": "u8", "shape": [1 << 28]}
        _, (copy, *times) = self.measure("sweep", "large", [plain, *(e["case"] for e in entries)])
        return [
            Draw(e["text"], copy * e["bytes"] / (2 << 28) / time)
            for e, time in zip(entries, times, strict=True)
            if copy and time
        ]

    def benchmark(self, libraries: list[str]) -> tuple[str, list[Timing]]:
        """Time every case with each library, and return their versions too."""
        entries = json.loads((HERE / "cases.json").read_text())
        for entry in entries:
            if self.rehearsal:
                entry["case"] = entry["miniature"]
                entry["floor"] = entry["floor"] and entry["floor"] | {"bytes": 4096}
            entry["case"] = entry["case"] | {"miniature": entry["miniature"]}
            entry["floors"] = []

        versions = {}
        for library in libraries:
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
                e.get("axten"),
                e.get("torch"),
                e.get("cupy"),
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
    parser.add_argument(
        "--only", nargs="+", choices=DEADLINES, default=DEADLINES, help="the stages to run"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(options.rehearse, time.monotonic(), scratch)
        os.environ.setdefault("AXTEN_CACHE_DIR", scratch)
        os.environ |= {"AXTEN_REQUIRE_CUDA": "1", "AXTEN_EXAMPLES": str(HERE / "examples")}
        # axten finds the NVRTC that came with PyTorch through its environment.
        os.environ.setdefault("VIRTUAL_ENV", sysconfig.get_path("data"))
        checks = session.test() if "tests" in options.only else []
        checks += session.sanitize() if "sanitizer" in options.only else []
        versions, timings = session.benchmark([name for name in LIBRARIES if name in options.only])
        draws = session.sweep() if "sweep" in options.only and not options.rehearse else []

    machine = "A REHEARSAL, whose figures mean nothing" if session.rehearsal else describe_gpu()
    print(f"\n{describe_sweep(draws)}")
    print(f"\n{machine}. {versions}. {time.monotonic() - session.start:.0f} s.")
    print("The speed-up is over PyTorch. The floor fills (tile) or copies as many bytes.\n")
    print(render([*checks, *timing_rows(timings)]))
    sys.exit(session.failed)


if __name__ == "__main__":
    main()
