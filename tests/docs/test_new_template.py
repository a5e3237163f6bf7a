"""A new built-in template is one file and one line: those that the manual shows."""

import json
import shlex
import shutil
import subprocess

import pytest
from conftest import ROOT
from pages import DOCS, blocks_of, imitate_checkout, run_page, shared_libraries

PAGE = DOCS / "how-to/add-an-algorithm.md"


def add_template(tree):
    """Copies the layers that a template sees, and changes them as the page says."""
    for layer in ("base", "topologies", "algos", "include"):
        shutil.copytree(ROOT / layer, tree / layer)
    (diff,) = (text.splitlines(keepends=True) for kind, text in blocks_of(PAGE) if kind == "diff")
    before = "".join(line[1:] for line in diff if not line.startswith("+"))
    after = "".join(line[1:] for line in diff)
    assert after.count("\n") == before.count("\n") + 1
    registry = tree / "algos/templates/list.h"
    registry.write_text(registry.read_text().replace(before, after))
    return shutil.copy(ROOT / "examples/two_way_ring.c", tree / "algos/templates")


def rebuild(binary, tree, template):
    """Compiles only the new file and those that expand the list, with the build's own flags. Their
    objects come first in the link, and so take the place of those in the build's archives."""
    build = binary.parent
    entries = json.loads((build / "compile_commands.json").read_text())
    entry = next(each for each in entries if each["file"].endswith("algos/templates/ring.c"))
    words = shlex.split(entry["command"])
    compiler, *flags = words[: words.index("-o")]
    users = [path for path in tree.rglob("*.c") if "TUTTI_FOR_EACH_TEMPLATE" in path.read_text()]
    subprocess.run([compiler, "-I", tree, *flags, "-c", template, *users], cwd=tree, check=True)

    objects = [*tree.glob("*.o"), build / "cli/CMakeFiles/tutti.dir/main.c.o"]
    layers = ("cli", "sim", "exec", "algos", "topologies", "base")
    archives = [path for layer in layers for path in (build / layer).rglob("libtutti_*.a")]
    group = ["-Wl,--start-group", *archives, "-Wl,--end-group"]
    link = [compiler, "-fno-lto", "-o", "tutti", *objects, *group, *shared_libraries(binary)]
    subprocess.run(link, cwd=tree, check=True)
    return tree / "tutti"


def test_a_template_is_one_file_and_one_line(tutti, cluster):
    imitate_checkout(tutti)
    assert "two-way-ring" in tutti.refuses("verify", "--ranks", 4, "--algo", "two-way-ring")
    tree = tutti.folder / "tree"
    tutti.binary = rebuild(tutti.binary, tree, add_template(tree))
    tutti.env["PATH"] = f"{tree}:{tutti.env['PATH']}"
    run_page(tutti, PAGE, {"sh rebuilt"})

    operators = "allreduce,reduce,broadcast,scatter,allgather,allgatherv,reducescatter"
    for ranks in (2, 3, 8):
        call = ("--ranks", ranks, "--op", operators, "--bytes", "4,1000")
        assert all(row["correct"] for row in tutti.results("verify", *call, "--algo=two-way-ring"))

    # 2 (p - 1) steps, each of 1 us and half of a slice of 56,000 bytes at 28 GB/s.
    call = ("--cluster", cluster(1, 4), "--bytes", 4 * 56_000, "--algo", "two-way-ring")
    predicted, measured = tutti.result("sim", *call), tutti.result("run", *call, "--iters", 2)
    assert predicted["time_us"] == pytest.approx(6 * (1 + 1))
    assert measured["wrong"] == 0
    assert measured["schedule_hash"] == predicted["schedule_hash"]
