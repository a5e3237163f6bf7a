"""`tutti topo`: presets, cluster files and the groups that matchers make."""

import json

import pytest

PRESETS = [
    "ascend-910b",
    "ascend-950",
    "ascend-a3",
    "dgx-a100",
    "dgx-b200",
    "dgx-b300",
    "dgx-h100",
    "dgx-h200",
    "gb200-nvl72",
    "hgx-h800",
    "mi300x",
    "mi355x",
    "pcie-box",
]
ISLANDS = {"bandwidth": "56 GB/s", "island": 4, "pcie": {"bandwidth": "32 GB/s"}}


def figures(section, prefix):
    for key, value in section.items():
        if isinstance(value, dict):
            yield from figures(value, f"{prefix}.{key}")
        elif key not in ("kind", "engine"):
            yield f"{prefix}.{key}"


def test_lists_the_presets(tutti):
    presets = tutti.json("topo")["presets"]
    assert [preset["name"] for preset in presets] == PRESETS
    sizes = {preset["name"]: preset["nodes"] * preset["devices_per_node"] for preset in presets}
    assert sizes.pop("gb200-nvl72") == 72
    assert max(sizes.values()) <= 32


@pytest.mark.parametrize("name", PRESETS)
def test_every_figure_of_a_preset_shows_its_source(tutti, name):
    preset = tutti.json("topo", name)
    sections = ("intra", "nic", "fabric", "device", "vendor")
    paths = {path for key in sections for path in figures(preset.get(key, {}), key)}
    assert paths == set(preset["sources"]) - {"calibrated"}
    shown = tutti("topo", "--cluster", name, "--wide").stdout
    assert all(source in shown for source in map(preset["sources"].get, paths))


def test_a_written_cluster_loads_again_with_its_overrides(tutti, tmp_path):
    changes = ("--nodes", 3, "--devices-per-node", 2, "--set", "nic.bandwidth=100Gb/s")
    tutti("topo", "dgx-h100", *changes, "-o", "mine.json")
    written = json.loads((tmp_path / "mine.json").read_text())
    assert written["nodes"] == 3
    before = tutti.json("topo", "dgx-h100")["nic"]
    assert written["nic"] == before | {"per_node": 2, "bandwidth": "100Gb/s"}
    changed = {path for path, source in written["sources"].items() if "command line" in source}
    assert changed == {"nic.bandwidth", "nic.per_node"}
    assert tutti.json("topo", "mine.json") == written
    assert json.loads(tutti("topo", "mine.json", "-o", "/dev/stdout").stdout) == written


def test_shows_the_links_of_each_route(tutti, cluster):
    shown = tutti("topo", cluster(4, fabric={"nodes_per_leaf": 2, "oversubscription": 5})).stdout
    (line,) = [line for line in shown.splitlines() if "another leaf" in line]
    assert line.endswith("nic 25, leaf-uplink 40")


@pytest.mark.parametrize(
    ("matcher", "nodes", "devices", "fields", "expected"),
    [
        ("multilevel", 3, 4, {}, [[4, 5, 6, 7], [2, 6, 10]]),
        ("ubx", 1, 16, {"intra": {"kind": "ubx", **ISLANDS}}, [[4, 5, 6, 7], [2, 6, 10, 14]]),
        ("pcie-mix", 1, 8, {"intra": {"kind": "pcie-mix", **ISLANDS}}, [[4, 5, 6, 7], [2, 6]]),
        ("squeeze-2d", 4, 4, {"fabric": {"nodes_per_pod": 2}}, [list(range(8)), [6, 14]]),
    ],
)
def test_shows_the_groups_of_rank_6(tutti, cluster, matcher, nodes, devices, fields, expected):
    groups = tutti.json("topo", cluster(nodes, devices, **fields), "--matcher", matcher)["groups"]
    assert [group["ranks"] for group in groups if 6 in group["ranks"]] == expected


def test_a_table_of_many_groups_stays_short(tutti):
    shown = tutti("topo", "dgx-h100", "--nodes", 1024, "--matcher", "multilevel").stdout
    assert "and 1008 more groups" in shown
    assert " ... 8191" in shown


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_files_as_windows_saves_them(tutti, tmp_path, encoding):
    preset = tutti.json("topo", "mi300x", "--set", "nic.latency=2.5 µs")
    text = json.dumps(preset, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "saved").write_bytes(text.encode(encoding))
    assert tutti.json("topo", "saved") == preset


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["dgx-h10"], 'did you mean "dgx-h100"'),
        (["absent.json"], "absent.json: cannot read"),
        (["mi300x", "dgx-h100"], "one cluster"),
        (["--nodes", 2], "no cluster given"),
        (["mi300x", "--set", "nic.bandwidth=400"], "with the setting nic.bandwidth=400"),
        (["mi300x", "--matcher", "ubx"], "intra.kind"),
        (["mi300x", "-o", "."], "cannot write"),
    ],
)
def test_refuses_with_the_cause(tutti, args, cause):
    assert cause in tutti.refuses("topo", *args)


def test_a_fault_in_a_file_names_the_file_and_the_key(tutti, cluster):
    path = cluster(nic={"per_node": 4, "bandwith": "25 GB/s"})
    assert f"{path}: nic.bandwith: unknown key" in tutti.refuses("topo", path)
