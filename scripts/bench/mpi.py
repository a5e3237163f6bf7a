#!/usr/bin/python3
"""Times tutti, Open MPI and MPICH in turn on this machine, and prints tutti's speed against theirs.

A full run takes some minutes, and wants a quiet machine. It exits with 1 if a target is missed.
Needs the packages of `scripts/install.sh speed`.
"""

import argparse
import shlex
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from speed import contenders, footprint, report
from speed.results import HCCL, OPERATORS, RUN, SIZES, SUITES, Comparison, Times

UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
FOOTPRINT = "footprint"


def parse_sizes(text: str) -> list[int]:
    words = [word.upper().removesuffix("B").removesuffix("I") for word in text.split(",")]
    sizes = [int(word.rstrip("KMG")) * UNITS.get(word[-1:], 1) for word in words]
    if any(size < 8 or size > 1 << 30 or size % 8 for size in sizes):
        raise argparse.ArgumentTypeError("sizes are multiples of 8, from 8 to 1G")
    return sizes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = [*SUITES, FOOTPRINT]
    parser.add_argument("--suite", nargs="+", choices=suites, default=suites)
    parser.add_argument("--op", nargs="+", choices=OPERATORS, default=OPERATORS)
    parser.add_argument("--bytes", type=parse_sizes, default=SIZES, help="such as 8,64K,1M")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    parser.add_argument(
        "--busy",
        action="store_true",
        help="take the best round, not the median: for a busy machine",
    )
    parser.add_argument(
        "--mpi",
        nargs="+",
        type=Path,
        default=[],
        metavar="PREFIX",
        help="more installations of Open MPI or MPICH, such as conda environments",
    )
    parser.add_argument("--build", type=Path, default=contenders.ROOT / "build")
    parser.add_argument("--write", action="store_true", help="rewrite the table and plot in docs/")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def compare(
    programs: contenders.Programs, suite: str, op: str, arguments: argparse.Namespace
) -> list[Comparison]:
    """Gives one comparison for each of tutti's ways, with each peer at its best at each size."""
    everyone = contenders.of_suite(programs, SUITES[suite], op, arguments.bytes)
    rounds: dict[contenders.Contender, list[Times]] = defaultdict(list)
    for turn in range(arguments.rounds):
        print(f"{suite} {op}, round {turn + 1}", file=sys.stderr)
        for contender in everyone:
            rounds[contender].append(contender.measure())

    typical = min if arguments.busy else statistics.median
    best: dict[str, Times] = {}
    for contender, runs in rounds.items():
        times = [typical(column) for column in zip(*runs)]
        best[contender.name] = list(map(min, times, best.get(contender.name, times)))
    peers = {name: best.pop(name) for name in list(best) if name not in (RUN, HCCL)}
    limit = contenders.memory_limit(programs, SUITES[suite], op, arguments.bytes)
    return [
        Comparison(SUITES[suite], op, way, arguments.bytes, times, peers, limit)
        for way, times in best.items()
    ]


def main() -> int:
    arguments = parse_arguments()
    programs = contenders.build(arguments.build.resolve(), [p.resolve() for p in arguments.mpi])
    contenders.keep_to_two_cores()
    comparisons = [
        comparison
        for name, suite in SUITES.items()
        for op in suite.operators
        if name in arguments.suite and op in arguments.op
        for comparison in compare(programs, name, op, arguments)
    ]
    text = report.tables(comparisons)
    if FOOTPRINT in arguments.suite:
        text += footprint.table(programs)
    print(text, end="")
    if arguments.write:
        command = shlex.join(["scripts/bench/mpi.py", *sys.argv[1:]])
        report.write(text, comparisons, command, [peer.name for peer in programs.peers])
    return 0 if all(comparison.verdict() != "missed" for comparison in comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
