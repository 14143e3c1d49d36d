"""The table that ends a run: each figure beside its target."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

TILE_SPEEDUP = 2.0
TINY_SPEEDUP = 3.0
SHARE_OF_FLOOR = {"tile": 0.85, "permute": 0.80}

HEADING = [
    "case",
    "axten µs",
    "PyTorch µs",
    "CuPy µs",
    "floor µs",
    "speed-up",
    "of floor",
    "target",
    "result",
]

Row = list[str]


@dataclass
class Timing:
    """The times of one case, in microseconds. The floor is a `fill` or a device `copy`."""

    name: str
    op: str
    floor_kind: str | None
    axten: float | None
    torch: float | None
    cupy: float | None
    floor: float | None

    @property
    def is_tiny(self) -> bool:
        """Whether the case measures a call's overhead, and so has no floor."""
        return self.floor_kind is None

    @property
    def speedup(self) -> float | None:
        """PyTorch's time over axten's."""
        return self.torch / self.axten if self.torch and self.axten else None

    @property
    def share(self) -> float | None:
        """The floor's time over axten's."""
        return self.floor / self.axten if self.floor and self.axten else None

    def targets(self) -> list[tuple[str, float | None, float]]:
        """Return each target's wording, its figure, and the least that the figure may be."""
        if self.is_tiny and self.op == "tile":
            return [(f"{TINY_SPEEDUP:.0f}x", self.speedup, TINY_SPEEDUP)]
        targets = [("1x", self.speedup, 1.0)] if self.op == "tile" else []
        if least := SHARE_OF_FLOOR.get(self.op):
            targets.append((f"{least:.0%} of {self.floor_kind}", self.share, least))
        return targets

    def row(self) -> Row:
        """Return the case's row."""
        times = [cell(time, "{:.1f}") for time in (self.axten, self.torch, self.cupy, self.floor)]
        ratios = [cell(self.speedup, "{:.2f}x"), cell(self.share, "{:.0%}")]
        return [f"{self.op}: {self.name}", *times, *ratios, *judge(self.targets())]


@dataclass
class Draw:
    """A random case, and the speed at which it moves its bytes as a share of a plain copy's."""

    text: str
    share: float


def describe_sweep(draws: list[Draw]) -> str:
    """Return a line for each op: its median, and its slowest case."""
    lines = []
    for op in dict.fromkeys(draw.text.split()[0] for draw in draws):
        own = [draw for draw in draws if draw.text.split()[0] == op]
        middle, worst = median(draw.share for draw in own), min(own, key=lambda draw: draw.share)
        lines.append(f"Random {op}: {middle:.0%} of a copy, and {worst.share:.0%} on {worst.text}")
    return "\n".join(lines)


def cell(figure: float | None, form: str) -> str:
    """Format a figure that may be missing."""
    return "-" if figure is None else form.format(figure)


def judge(targets: list[tuple[str, float | None, float]]) -> list[str]:
    """Return the last two cells of a row."""
    missed = [name for name, figure, least in targets if figure is not None and figure < least]
    if missed:
        result = "MISSED " + ", ".join(missed)
    elif any(figure is None for _, figure, _ in targets):
        result = "NOT MEASURED"
    else:
        result = "met" if targets else ""
    return [", ".join(name for name, _, _ in targets), result]


def mean(figures: list[float | None]) -> float | None:
    """Return the geometric mean, unless a figure is missing."""
    known = [figure for figure in figures if figure is not None]
    return geometric_mean(known) if known and len(known) == len(figures) else None


def timing_rows(timings: list[Timing]) -> Iterator[Row]:
    """Yield a row for each case, and then the means of the ops that have targets."""
    yield from (timing.row() for timing in timings)
    for op, least in SHARE_OF_FLOOR.items():
        large = [timing for timing in timings if timing.op == op and not timing.is_tiny]
        speedup, share = mean([t.speedup for t in large]), mean([t.share for t in large])
        targets = [(f"{TILE_SPEEDUP:.0f}x", speedup, TILE_SPEEDUP)] if op == "tile" else []
        targets.append((f"{least:.0%}", share, least))
        ratios = [cell(speedup, "{:.2f}x"), cell(share, "{:.0%}")]
        yield [f"{op}: geometric mean", "", "", "", "", *ratios, *judge(targets)]


def check_row(name: str, result: str) -> Row:
    """Return the row of a run of tests."""
    return [name, *[""] * (len(HEADING) - 3), "passes", result]


def render(rows: list[Row]) -> str:
    """Return a Markdown table whose columns line up."""
    widths = [max(map(len, column)) for column in zip(HEADING, *rows, strict=True)]

    def line(row: Row) -> str:
        cells = (
            text.rjust(width) if 0 < column < len(row) - 2 else text.ljust(width)
            for column, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [HEADING, ["-" * width for width in widths], *rows]))
