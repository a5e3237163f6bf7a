"""The tables and the plot."""

import io
import os
import re
import time
from itertools import groupby
from pathlib import Path

from speed.contenders import ROOT
from speed.peers import output_of
from speed.results import RUN, SHM, Comparison

PAGE = ROOT / "docs/internals/speed.md"
PLOT = ROOT / "docs/images/speed.svg"
START, END = "<!-- measured -->\n", "<!-- end of measured -->\n"


def size_name(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def markdown(header: list[str], rows: list[list[str]], n_texts: int) -> str:
    """The first columns hold text, and the others numbers."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * w if i < n_texts else "-" * (w - 1) + ":" for i, w in enumerate(widths)]
    lines = [
        [c.ljust(w) if i < n_texts else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths))]
        for row in (header, rule, *rows)
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def microseconds(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 0.1 else f"{value:.3f}"


def ratio_row(c: Comparison) -> list[str]:
    numbers = [f"{ratio:.2f}" for ratio in (*c.ratios(), c.mean())]
    return [c.suite.title, c.op, c.way, *numbers, f"{c.target()} {c.verdict() or ''}".strip()]


def time_rows(ways: list[Comparison]) -> list[list[str]]:
    first = ways[0]
    lines = {**{c.way: c.times for c in ways}, **first.peers, "memory limit": first.limit}
    return [
        [*([first.suite.title, first.op] if i == 0 else ["", ""]), name, *map(microseconds, times)]
        for i, (name, times) in enumerate(lines.items())
    ]


def tables(comparisons: list[Comparison]) -> str:
    if not comparisons:
        return ""
    header = ["Setting", "Operator", "Through", *map(size_name, comparisons[0].sizes)]
    groups = groupby(comparisons, lambda c: (c.suite, c.op))
    return (
        "### Times as fast as the fastest peer\n\n"
        + markdown([*header, "Mean", "Target"], list(map(ratio_row, comparisons)), n_texts=3)
        + "### Microseconds a call\n\n"
        + markdown(header, [row for _, ways in groups for row in time_rows(list(ways))], n_texts=3)
    )


def plot(comparisons: list[Comparison]) -> str:
    import matplotlib  # Only --write needs it.
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tutti", "font.size": 9})
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for c in comparisons:
        if c.op != "allreduce" and c.way != RUN:
            continue
        axes, label = (right, c.op)
        if c.op == "allreduce":
            axes, label = left, f"{c.suite.title}, {c.way}"
        axes.plot(list(map(size_name, c.sizes)), c.ratios(), marker="o", label=label)
    for axes, title in ((left, "AllReduce"), (right, f"{SHM.title}, {RUN}")):
        axes.axhline(1, color="grey", linewidth=1)
        axes.set_title(title)
        axes.set_ylim(0, 1.35 * max(max(c.ratios()) for c in comparisons))
        axes.grid(alpha=0.3)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper left")
    left.set_ylabel("times as fast as the fastest peer")
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def first_match(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1].strip() if match else "unknown"


def setting(peers: list[str]) -> str:
    processor = output_of(["env", "LC_ALL=C", "lscpu"])
    model, level_3 = (first_match(f"{key}:(.*)", processor) for key in ("Model name", "L3 cache"))
    return (
        f"Measured on {time.strftime('%Y-%m-%d')} on {model}"
        f"{' (virtual)' if 'Hypervisor' in processor else ''} with {os.cpu_count()} cores and an "
        f"L3 cache of {level_3.split(' (')[0]},\nagainst {', '.join(peers[:-1])} and {peers[-1]}.\n"
        f"The load average at the end was {os.getloadavg()[0]:.1f}, the benchmark's included."
    )


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write(text: str, comparisons: list[Comparison], command: str, peers: list[str]) -> None:
    before, rest = PAGE.read_text(encoding="utf-8").split(START)
    after = rest.split(END)[1]
    picture = f"![The ratios of the first table](../images/{PLOT.name})"
    measured = f"```sh\n{command}\n```\n\n{setting(peers)}\n\n{picture}\n\n{text}"
    replace_file(PAGE, before + START + measured + END + after)
    if comparisons:
        replace_file(PLOT, plot(comparisons))
