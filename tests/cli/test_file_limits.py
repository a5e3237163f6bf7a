"""Files with far more items than any real one are refused before they take memory."""

import json

import pytest

CLUSTER = '{"version": 1, "nodes": 1, "devices_per_node": 1, %s}'
PLAN = '{"version": 1, "cluster": ' + CLUSTER % '"name": "one"' + ', "entries": %s}'
TABLE = '{"version": "1.0", "status": "completed", "server_list": %s}'
LONG = "[" + "{}," * 2_000_000 + "{}]"
WIDE = json.dumps([[0] * 1000] * 7000, separators=(",", ":"))


@pytest.mark.parametrize(
    ("items", "message"),
    [(LONG, "this list has more than the limit of 131072"), (WIDE, "values in all")],
    ids=["long", "wide"],
)
@pytest.mark.parametrize(
    ("template", "command"),
    [
        (CLUSTER % '"faults": %s', ("sim", "--cluster")),
        (CLUSTER % '"host": {"caches": %s}', ("topo", "import")),
        (PLAN % '[{"op": "allreduce", "tuned": %s}]', ("sim", "--plan")),
        (TABLE, ("topo", "import")),
    ],
    ids=["faults", "caches", "plan", "rank table"],
)
def test_the_limit_and_the_place_are_named(tutti, tmp_path, template, command, items, message):
    (tmp_path / "big.json").write_text(template % items)
    (line,) = tutti.refuses(*command, "big.json").splitlines()
    assert "line 1, column" in line
    assert message in line


@pytest.mark.parametrize(
    ("start", "item", "count", "end"),
    [
        ("<system><cpu>", "<pci/>", 2_000_000, "</cpu></system>"),
        ("GPU0", " NIC", 1000, "\nGPU0 X"),
        ("", "a line\n", 1_000_000, "GPU0\nGPU0 X"),
    ],
    ids=["xml", "columns", "lines"],
)
def test_a_node_has_a_small_file(tutti, tmp_path, start, item, count, end):
    (tmp_path / "big").write_text(start + item * count + end)
    assert "the limit of" in tutti.refuses("topo", "import", "big")
