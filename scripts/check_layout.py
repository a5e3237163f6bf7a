#!/usr/bin/env python3
"""Checks the rules of docs/architecture.md: who may include whom, and what things are called."""

import argparse
import graphlib
import json
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[1]
MAX_FILES_IN_A_FOLDER = 20
SETTINGS = "base/core/settings.c"

LAYERS = {
    "base": "",
    "topologies": "base",
    "algos": "base topologies",
    "sim": "base topologies algos",
    "exec": "base topologies algos",
    "cli": "base topologies algos sim exec",
}

# Each subfolder may use those before it. "." is the top level of the folder itself.
SUBFOLDERS = {
    "base": "core text",
    "topologies": "cluster network graphs faults groups presets description generate import",
    "algos": "call schedule checker cost channels templates recipe executors alltoall synth"
    " registry vendor rounds msccl plugin select packing job export",
    "sim": ". simgrid flows fold explain core predict reference tune calibrate kernels workload"
    " tenants capacity api",
    "sim/calibrate": "readers .",
    "sim/workload": ". readers",
    "sim/capacity": ". step serving budget",
    "exec": "os memory kernels protocol bootstrap transport engine runtime bench gpu probe api",
    "exec/transport": "core shm tcp verbs .",
    "exec/runtime": "core session .",
    "exec/gpu": "rounds . bench",
    "exec/api": "common acl hccl nccl gpu",
    "cli": "output options report launch commands api .",
    "cli/commands": "shared tune run validate capacity . sweep",
}

# Only these read the fabric's geometry. All others ask topologies/network.
GEOMETRY_READERS = tuple(
    f"topologies/{name}/" for name in ("cluster", "network", "faults", "description")
)

# docs/glossary.md gives the field's word for each.
METAPHORS = """
    absent actor admission bell chore confirm confirmation course courses crew crowded door doze
    earlies errand errands fare greeting hand home homes house hub kin knock landing letter letters
    likeness loan loans lobby looks manner meeting meetings news pace question runner runners runt
    seat seats siding sketch sketched staffing strand strands survey surveys toll usual visitor
    visitors wiring wish wishes
""".split()

# A type in a header has its name to itself. These names tempt many, so they do even inside a file.
COMMON_TYPE_NAMES = """
    Communicator Device End Model Order Place Queue Runner Scratch Span Step Task Traffic Transfer
    Trial Work
""".split()

# Names that a released header or another library has fixed.
FOREIGN_NAMES = {
    "algos/plugin/load.c": {"landing"},
    "algos/plugin/plugin.c": {"landing"},
    "algos/plugin/traced-read.c": {"landing"},
    "exec/bootstrap/token.c": {"g_get_home_dir"},
    "exec/gpu/loader.c": {"g_get_home_dir"},
    "sim/reference/engine.cpp": {"actor", "Actor", "this_actor"},
}

Sources = dict[str, str]


def read_sources() -> Sources:
    paths = (path for layer in LAYERS for path in sorted((ROOT / layer).rglob("*")))
    return {
        str(path.relative_to(ROOT)): path.read_text()
        for path in paths
        if path.suffix in (".c", ".h", ".cpp")
    }


def includes(text: str, sources: Sources) -> list[str]:
    return [name for name in re.findall(r'#include "([^"]+)"', text) if name in sources]


def code_of(text: str) -> str:
    return re.sub(
        r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'])\'', " ", text, flags=re.S
    )


def may_use(user: str, used: str) -> bool:
    own, other = PurePosixPath(user).parent.parts, PurePosixPath(used).parent.parts
    if own[0] != other[0]:
        return other[0] in LAYERS[own[0]].split()
    for depth, (a, b) in enumerate(zip((*own, "."), (*other, "."))):
        if a != b:
            order = SUBFOLDERS.get("/".join(own[:depth]), "").split()
            return a in order and b in order and order.index(b) < order.index(a)
    return True


def check_directions(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        for used in includes(text, sources):
            if not may_use(path, used):
                yield f"{path}: may not include {used}"


def check_circles(sources: Sources) -> Iterator[str]:
    """A header and the file of its name count as one. A private header is part of its users."""
    graph: dict[str, set[str]] = defaultdict(set)
    for path, text in sources.items():
        module = path.rsplit(".", 1)[0]
        graph[module] |= {
            used.removesuffix(".h")
            for used in includes(text, sources)
            if not used.endswith("private.h")
        } - {module}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1]
            yield f"{circle[0]}: a circle of includes: {' <- '.join(circle)}"
            graph[circle[1]].remove(circle[0])


def check_sizes(sources: Sources) -> Iterator[str]:
    others = (
        str(p.relative_to(ROOT))
        for f in ("python", "scripts", "tests")
        for p in (ROOT / f).rglob("*")
        if p.suffix in (".c", ".h", ".py", ".sh")
    )
    for folder, count in Counter(
        PurePosixPath(path).parent for path in (*sources, *others)
    ).items():
        if count > MAX_FILES_IN_A_FOLDER:
            yield f"{folder}/: holds {count} source files, and the limit is {MAX_FILES_IN_A_FOLDER}"


def check_geometry(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        if not path.startswith(GEOMETRY_READERS) and re.search(r"(->|\.)fabric\.", code_of(text)):
            yield f"{path}: reads the cluster's fabric; ask topologies/network/tiers.h"


def check_runtime(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        if path.startswith("exec/runtime/") and re.search(r"hccl|\bacl", text, re.I):
            yield f"{path}: mentions HCCL or ACL, which belong in exec/api"


def check_settings(sources: Sources) -> Iterator[str]:
    table = sources[SETTINGS]
    for path, text in sources.items():
        if path != SETTINGS and re.search(r"getenv\b|\benviron\b|g_get_environ", code_of(text)):
            yield f"{path}: reads the environment; use base/core/settings.h"
    python = {str(p.relative_to(ROOT)): p.read_text() for p in (ROOT / "python").rglob("*.py")}
    for path, text in (sources | python).items():
        for name in re.findall(r'(?:tutti_setting\w* \(|environ\.get\(|environ\[)"(\w+)"', text):
            if f'{{ "{name}",' not in table:
                yield f"{path}: {name} is missing from {SETTINGS}"


def check_words(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        names = {*re.findall(r"\w+", code_of(text)), path} - FOREIGN_NAMES.get(path, set())
        for name in sorted(names):
            words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
            if words.intersection(METAPHORS) or re.search(r"(^|_)(MOST|LEAST)_", name):
                yield f"{path}: {name} is not the field's word; see docs/glossary.md"


def check_types(sources: Sources) -> Iterator[str]:
    public = {str(p.relative_to(ROOT)): p.read_text() for p in (ROOT / "include/tutti").iterdir()}
    places = defaultdict(set)
    for path, text in (sources | public).items():
        definitions = r"^(?:} (\w+);|struct (\w+) {|typedef [^;]*?(?:} (\w+);|\(\*(\w+)\) \())"
        for match in re.finditer(definitions, code_of(text), re.M):
            name = match[match.lastindex or 0].removeprefix("Tutti")
            if path.endswith(".h") or name in COMMON_TYPE_NAMES:
                places[name].add(path)
    for name, paths in sorted(places.items()):
        for path in sorted(paths) if len(paths) > 1 else ():
            others = ", ".join(sorted(paths - {path}))
            yield f"{path}: the type name {name} also means something in {others}"


def check_headers_together(sources: Sources, build: Path) -> Iterator[str]:
    commands = json.loads((build / "compile_commands.json").read_text())
    words = (re.sub(r"-isystem\s+", "-isystem", each["command"]) for each in commands)
    flags = {
        word for line in words for word in shlex.split(line) if word.startswith(("-I", "-isystem"))
    }
    # These are no C, or need the macros and flags of the files that include them.
    apart = re.compile(r"^(class|namespace) |compiled once for each", re.M)
    headers = [
        path for path, text in sources.items() if path.endswith(".h") and not apart.search(text)
    ]
    headers += [str(path) for path in (ROOT / "include").rglob("*.h")]
    done = subprocess.run(
        ["cc", "-fsyntax-only", "-D_GNU_SOURCE", "-Werror", *sorted(flags), "-x", "c", "-"],
        input="".join(f'#include "{path}"\n' for path in headers),
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )
    yield from (
        line.removeprefix(f"{ROOT}/") for line in done.stderr.splitlines() if "error" in line
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=ROOT / "build")
    sources = read_sources()
    checks = (
        check_directions,
        check_circles,
        check_sizes,
        check_geometry,
        check_runtime,
        check_settings,
        check_words,
        check_types,
    )
    faults = [fault for check in checks for fault in check(sources)]
    faults += check_headers_together(sources, parser.parse_args().build)
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
