#!/usr/bin/env python3
"""Probes this machine, tunes a plan on the result, and holds both against `tutti run`.

Prints a Markdown table, and exits with 1 if a promise is missed. It needs idle cores.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from comparison import DEFAULT_BINARY, Case, ask, judge

SIZES = "8,1KiB,64KiB,1MiB,16MiB,64MiB"
LEAST_JUDGED_BYTES = 65536
RIVALS = [
    *(f"--algo {algo}" for algo in ("auto", "ring", "mesh", "mesh-oneshot", "doubling", "tree")),
    *(f"--algo ring --loop {loop}" for loop in ("256KiB", "1MiB", "4MiB")),
    "--algo pipeline --loop 512KiB",
    "--algo mesh-oneshot --loop 256KiB",
]


def measure(options: argparse.Namespace, folder: Path) -> list[list[Case]]:
    """Returns the cases of each size, the tuned one first."""
    binary, cluster, plan = options.tutti, str(folder / "host.json"), str(folder / "plan.json")
    call = ["--bytes", options.bytes]
    transport = ["--transport", options.transport]
    probe = [binary, "probe", "--ranks", str(options.ranks), *transport, "-o", cluster]
    subprocess.run(probe, check=True)
    print(Path(cluster).read_text(), file=sys.stderr)
    ask(binary, "tune", "--cluster", cluster, *call, "-o", plan)

    choices = [["--plan", plan], *(["--cluster", cluster, *words.split()] for words in RIVALS)]
    rows = [[Case(words, row) for row in ask(binary, "sim", *words, *call)] for words in choices]
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        for words, cases in zip(choices, rows, strict=True):
            measured = ask(binary, "run", *words, *call, *transport)
            for case, result in zip(cases, measured, strict=True):
                case.add(result)
    return [list(cases) for cases in zip(*rows, strict=True)]


def name(case: Case) -> str:
    loops = case.predicted["loops"]
    return f"`{case.predicted['algo']}`" + (f", {loops} loops" if loops > 1 else "")


def pool(cases: list[Case]) -> list[Case]:
    """Choices with one schedule are one case. Apart, the luckiest would seem the better choice."""
    distinct: dict[str, Case] = {}
    for case in cases:
        first = distinct.setdefault(case.predicted["schedule_hash"], case)
        if first is not case:
            first.times += case.times
    return list(distinct.values())


def report(sizes: list[list[Case]], *, lists_all: bool) -> bool:
    errors: list[float] = []
    ratios = []
    print("| Bytes | Tuned | `sim` (us) | `run` (us) | Best measured | `run` (us) | Error (%) |")
    print("|---|---|---|---|---|---|---|")
    for cases in map(pool, sizes):
        tuned, best = cases[0], min(cases, key=lambda case: case.best)
        size = tuned.predicted["bytes"]
        own_errors = [abs(case.error) for case in cases]
        errors += own_errors if size >= LEAST_JUDGED_BYTES else []
        ratios.append(tuned.best / best.best)
        print(
            f"| {size:,} | {name(tuned)} | {tuned.predicted['time_us']:.2f} | {tuned.best:.2f} "
            f"| {name(best)} | {best.best:.2f} | {statistics.median(own_errors):.1f} |"
        )
        for case in cases if lists_all else []:
            print(f"    {name(case):40} {case.best:10.2f} us {case.error:+6.1f} %")
    print()
    verdicts = [
        judge(
            "The plan over the best, geometric mean", statistics.geometric_mean(ratios), most=1.1
        ),
        not errors or judge("Median error from 64 KiB up, %", statistics.median(errors), most=15),
    ]
    print(f"The plan over the best, at its worst size: {max(ratios):.2f}")
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--transport", default="shm")
    parser.add_argument("--bytes", default=SIZES)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case; the best counts")
    parser.add_argument("--all", action="store_true", help="list every choice's time and error")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds is at least 1")
    with tempfile.TemporaryDirectory() as folder:
        return 0 if report(measure(options, Path(folder)), lists_all=options.all) else 1


if __name__ == "__main__":
    sys.exit(main())
