#!/usr/bin/env python3
"""Compares `tutti sim` with `tutti run` on the shaped namespaces of rig.py, in a few minutes.

Prints a Markdown table, and exits with 1 if a promise is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from comparison import DEFAULT_BINARY, Case, ask, judge, results

sys.path.append(str(Path(__file__).resolve().parents[1] / "rigs"))
from rig import Rig, build_or_exit  # noqa: E402

# The plan is tuned for this call, and held against every combination that makes it.
TUNED_CALL = "--op allreduce --bytes 4MiB"
EVEN_SPLIT = "--algo parallel --split 0.5"
RIVALS = [
    *(f"--algo parallel --split {split}" for split in (0, 0.25, 0.5, 0.625, 0.75, 0.875, 1)),
    *(f"--algo {algo}" for algo in ("sequence", "ring", "nhr", "rhd", "mesh", "pipeline")),
    "--algo parallel --split 0.75 --loop 2MiB",
    "--algo pipeline --split 1 --loop 512KiB",
    "--algo pipeline --split 0.875 --loop 1MiB",
]
OTHERS = [
    "--op allreduce --bytes 2MiB --algo parallel --split 0.5",
    "--op allreduce --bytes 2MiB --algo double-tree",
    "--op allreduce --bytes 8MiB --algo parallel --split 0.75",
    "--op allreduce --bytes 8MiB --algo sequence",
    "--op reduce --bytes 4MiB --algo parallel --split 0.5",
    "--op reduce --bytes 4MiB --algo parallel --split 0.75",
    "--op broadcast --bytes 2MiB --algo chain",
    "--op allgather --bytes 8MiB --algo parallel --split 0.75",
    "--op reducescatter --bytes 4MiB --algo nhr",
    "--op alltoall --bytes 4MiB --algo mesh",
    "--op alltoall --bytes 4MiB --algo pairwise",
]


def launch(rig: Rig, binary: Path, *words: str) -> str:
    status, output = rig.run([str(binary), *words, "--transport", "tcp"])
    if status != 0:
        raise SystemExit(f"tutti {' '.join(words)} failed with status {status}")
    return output


def measure(rig: Rig, binary: Path, cases: list[Case], rounds: int) -> None:
    """The rounds take turns, so that a busy spell spoils one run of a case and not all."""
    once = ["--warmup", "1", "--iters", "1", "--format", "json"]
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for case in cases:
            case.add(results(launch(rig, binary, "run", *case.options, *once))[0])


def print_table(cases: list[Case]) -> None:
    print("| Operator | MiB | Algorithm | Split | Loops | `sim` (ms) | `run` (ms) | Error (%) |")
    print("|---|---|---|---|---|---|---|---|")
    for case in cases:
        row = case.predicted
        name = f"`{row['algo']}`" + (", tuned" if "--plan" in case.options else "")
        split = "" if row["split"] is None else f"{row['split']:.3g}"
        print(
            f"| {row['op']} | {row['bytes'] / 2**20:g} | {name} | {split} | {row['loops']} "
            f"| {row['time_us'] / 1e3:.1f} | {case.best / 1e3:.1f} | {case.error:+.1f} |"
        )
    print()


def validate(rig: Rig, options: argparse.Namespace, folder: Path) -> bool:
    binary, cluster, plan = options.tutti, str(folder / "rig.json"), str(folder / "plan.json")
    if options.probe:
        launch(rig, binary, "probe", "-o", cluster)
        print(Path(cluster).read_text(), file=sys.stderr)
    else:
        Path(cluster).write_text(json.dumps(rig.cluster()))
    ask(binary, "tune", "--cluster", cluster, *TUNED_CALL.split(), "-o", plan)

    def predict(words: str, *source: str) -> Case:
        arguments = [*source, *words.split()]
        return Case(arguments, ask(binary, "sim", *arguments)[0])

    tuned = predict(TUNED_CALL, "--plan", plan)
    rivals = {words: predict(f"{TUNED_CALL} {words}", "--cluster", cluster) for words in RIVALS}
    cases = [tuned, *rivals.values(), *(predict(words, "--cluster", cluster) for words in OTHERS)]
    measure(rig, binary, cases, options.rounds)
    print_table(cases)

    errors = [abs(case.error) for case in cases]
    best = min(case.best for case in rivals.values())
    verdicts = [
        judge("Median error, %", statistics.median(errors), most=5),
        judge("Worst error, %", max(errors), most=12),
        judge("The plan's time over the best other's", tuned.best / best, most=1.05),
        judge("Its speed over that of split 0.5", rivals[EVEN_SPLIT].best / tuned.best, least=1.3),
    ]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Rig.add_options(parser)
    parser.add_argument("--tutti", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each case; the best counts")
    parser.add_argument(
        "--probe", action="store_true", help="take the cluster from `tutti probe`, not the rates"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds is at least 1")
    rig = Rig.from_options(parser, options)
    build_or_exit(rig)
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        return 0 if validate(rig, options, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
