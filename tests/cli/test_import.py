"""tutti topo with other tools' files, and its pictures."""

import json
import re
from xml.etree import ElementTree

import pytest
from conftest import ROOT

SAMPLES = ROOT.parent / "shared/data"
GIB = 2**30
UNITS = {"GB/s": 1e9, "TB/s": 1e12, "Gb/s": 1e9 / 8, "GiB/s": GIB, "us": 1e-6, "ns": 1e-9}

SLURM = """# two pods
SwitchName=leaf0 Nodes=gpu[01-04]
switchname=leaf1 nodes=gpu[05-07,09] LinkSpeed=200
SwitchName=leaf2 Nodes=r[0-1]n[0-1]
SwitchName=leaf3 Nodes=a,b,\\
  c
SwitchName=core Switches=pod[0-1]
SwitchName=pod0 Switches=leaf[0-1]
SwitchName=pod1 Switches=leaf2,leaf3
"""

SIMAI = """9 2 2 3 10 H100
4 5 6 7 8
0 4 800Gbps 0.0001ms 0
1 4 800Gbps 0.0001ms 0
2 5 800Gbps 0.0001ms 0
3 5 800Gbps 0.0001ms 0
0 6 200Gbps 0.001ms 0
1 6 200Gbps 0.001ms 0
2 7 200Gbps 0.001ms 0
3 7 200Gbps 0.001ms 0
6 8 100Gbps 0.002ms 0
7 8 100Gbps 0.002ms 0
"""


def astra(shapes, counts, rates, latencies):
    return (
        f"topology: [ {shapes} ]\nnpus_count: [{counts}] # NPUs\n"
        f"bandwidth: [{rates}]\nlatency: [{latencies}]\n"
    )


def smi(*rows):
    names = [row.split()[0] for row in rows]
    return "\t\x1b[4m" + "\t".join(names) + "\tCPU Affinity\x1b[0m\n" + "\n".join(rows) + "\n"


def nccl(links):
    """Four A100s, two a PCIe 4 switch, and a NIC. `links` gives the NVLinks of a GPU."""
    pci = '<pci busid="{}" class="{}" link_speed="16.0 GT/s PCIe" link_width="{}">{}</pci>'
    gpus = [
        pci.format(i, "0x030200", 16, f'<gpu dev="{i}" sm="80">{links(i)}</gpu>') for i in range(4)
    ]
    nic = pci.format("n", "0x020700", 16, '<nic><net speed="100000"/></nic>')
    switches = [pci.format("s", "0x060400", 8, "".join(gpus[i : i + 2])) for i in (0, 2)]
    return f'<system version="1">\n<cpu numaid="0">{"".join(switches)}{nic}</cpu></system>'


def nvlink(target, count, tclass="0x030200"):
    return f'<nvlink target="{target}" count="{count}" tclass="{tclass}"/>'


def rank_table(*sizes):
    ranks = iter(range(sum(sizes)))
    servers = [
        {
            "server_id": f"s{server}",
            "device": [
                {"device_id": str(i), "device_ip": f"127.0.{server}.{i + 1}", "rank_id": str(rank)}
                for i, rank in zip(range(size), ranks)
            ],
        }
        for server, size in enumerate(sizes)
    ]
    table = {"status": "completed", "version": "1.0", "server_count": str(len(sizes))}
    return json.dumps(table | {"server_list": servers})


def switched(links, nics=()):
    """GPUs with so many NVLinks each to a switch. `nics` are the cells of the NICs' columns."""
    rows = [
        [f"GPU{a}", *("X" if a == b else f"NV{min(own, other)}" for b, other in enumerate(links))]
        for a, own in enumerate(links)
    ]
    header = [row[0] for row in rows] + [f"NIC{i}" for i in range(len(nics))]
    return "\n".join(" ".join(row) for row in [header, *([*row, *nics] for row in rows)])


def with_ports(*nets):
    """`nccl` with other NICs, given as (Gb/s, gdr)."""
    ports = "".join(f'<net speed="{1000 * speed}" gdr="{gdr}"/>' for speed, gdr in nets)
    return nccl(lambda i: "").replace('<net speed="100000"/>', ports)


def devices(server, ids, **more):
    return [{"server_id": server, "device_id": str(i)} | more for i in ids]


BUS_IDS = '<system><cpu><pci busid="0000:00:20.0"/><pci busid="0000:00:21.0"/></cpu></system>'


def field(cluster, path):
    for key in path.split("."):
        cluster = cluster[key]
    number, _, unit = str(cluster).partition(" ")
    return pytest.approx(float(number) * UNITS[unit], rel=1e-4) if unit in UNITS else cluster


@pytest.fixture
def imported(tutti, tmp_path):
    """Gives the cluster made of some texts, and what the command said."""

    def read(*texts, options=()):
        for i, text in enumerate(texts):
            (tmp_path / f"file{i}").write_bytes(text.encode())
        files = [f"file{i}" for i in range(len(texts))]
        said = tutti("topo", "import", *files, *options, "-o", "out.json").stderr
        return json.loads((tmp_path / "out.json").read_text()), said

    return read


CASES = {
    "astra switch and ring": (
        astra("Switch, Ring", "8, 4", "400, 50", "900, 1000"),
        {"graph.devices": 32, "graph.switches": 4, "graph.devices_per_node": 8},
        "kept as a graph",
    ),
    "astra block lists": (
        "---\ntopology:\n- 'Ring'\n- Ring\nnpus_count: [4,\n 8]\nbandwidth: [8,8]\nlatency: [1,1]",
        {"nodes": 32, "fabric.dims": [4, 8], "fabric.link_bandwidth": 8 * GIB},
        "32 NPUs",
    ),
    "astra flow style": (
        "{topology: [Switch], npus_count: [8], bandwidth: [400], latency: [900]}",
        {"devices_per_node": 8, "intra.bandwidth": 400 * GIB},
        "8 NPUs",
    ),
    "astra anchors": (
        "%YAML 1.1\n---\nusual: &usual\n  bandwidth: [&rate 50, *rate]\n  latency: [1, 1]\n"
        "<<: [*usual]\ntopology: [&ring Ring, *ring]\nnpus_count: !!seq [4, 8]\nlatency: [7, 7]\n",
        {"nodes": 32, "fabric.link_bandwidth": 50 * GIB, "fabric.hop_latency": 7e-9},
        "Ring 4 x Ring 8",
    ),
    "nccl switch": (
        nccl(lambda i: nvlink("a", 5, "0x068000") + nvlink("b", 7, "0x068000")),
        {"intra.kind": "switch", "intra.bandwidth": 12 * 20e9, "nic.bandwidth": 12.5e9},
        "1 cpu, 7 pci, 4 GPUs, 1 NICs, 8 GPU links",
    ),
    "nccl bridges": (
        nccl(lambda i: nvlink(i ^ 2, 12)),
        {"intra.kind": "pcie-mix", "intra.island": 2, "intra.pcie.bandwidth": 24e9},
        "renumbered",
    ),
    "nccl pcie": (
        nccl(lambda i: ""),
        {"intra.devices_per_switch": 2, "intra.bandwidth": 24e9, "intra.uplink": 12e9},
        "processors",
    ),
    "smi switch": (
        smi("GPU0 X NV12 NV12 0-7", "GPU1 NV12 X NV12 0-7", "GPU2 NV12 NV12 X N/A"),
        {"devices_per_node": 3, "intra.kind": "switch", "intra.bandwidth": 300e9},
        "taken to share a switch",
    ),
    "smi mesh": (
        smi("GPU0 X NV4\u00a0NV4", "GPU1 NV4 X NV4", "GPU2 NV4 NV4 X"),
        {"intra.kind": "mesh", "intra.bandwidth": 100e9},
        "assumed: 25 GB/s an NVLink",
    ),
    "smi pcie": (
        smi("GPU0 X PIX SYS PHB", "GPU1 PIX X SYS PHB", "GPU2 SYS SYS X SYS", "mlx5 PHB PHB SYS X"),
        {"intra.devices_per_switch": 2, "nic.per_node": 1},
        "PCIe switches have 1 to 2 devices",
    ),
    "slurm tree": (
        SLURM,
        {"nodes": 15, "fabric.nodes_per_leaf": 4, "fabric.nodes_per_pod": 8},
        "15 nodes, 7 switches, 21 links",
    ),
    "slurm blocks": (
        "BlockName=a Nodes=n[1-18]\nBlockName=b Nodes=n[19-36]\nBlockSizes=18",
        {"nodes": 36, "fabric.nodes_per_leaf": 18},
        "2 blocks",
    ),
    "slurm ring": ("RingName=r Nodes=n[0-4]", {"nodes": 5, "fabric.kind": "ring"}, "1 rings"),
    "rank table": (rank_table(4, 4, 4), {"nodes": 3, "devices_per_node": 4}, "12 ranks on 3"),
    "prefill and decode": (
        json.dumps(
            {
                "version": "1.2",
                "prefill_device_list": devices("a", range(4), super_pod_id="0")
                + devices("b", [0, 1], super_pod_id="1"),
                "decode_device_list": devices("b", [2, 3], super_pod_id="1"),
            }
        ),
        {"nodes": 2, "devices_per_node": 4, "fabric.nodes_per_leaf": 1},
        "8 ranks on 2 servers",
    ),
    "server groups": (
        json.dumps(
            {
                "server_group_list": [
                    {"server_list": [{"server_id": "coordinator"}]},
                    {"server_list": json.loads(rank_table(2, 2, 2))["server_list"]},
                ]
            }
        ),
        {"nodes": 3, "devices_per_node": 2},
        "become one cluster",
    ),
    "smi with a weak GPU": (
        switched([12, 12, 10, 12]),
        {"intra.kind": "switch", "intra.bandwidth": 250e9},
        "250 to 300 GB/s",
    ),
    "smi with storage NICs": (
        switched([18] * 4, ["PIX", "SYS", "PXB", "NODE"]),
        {"nic.per_node": 2},
        "2 NICs share no PCIe switch",
    ),
    "smi as a table": (
        "| | GPU0 | GPU1 |\n|--|--|--|\n| GPU0 | X | NV2 |\n| GPU1 | NV2 | X |",
        {"intra.bandwidth": 50e9},
        "2 GPUs",
    ),
    "nccl with slow ports": (
        with_ports((400, 1), (25, 1), (400, 1), (100, 1), (0, 1)),
        {"nic.per_node": 2, "nic.bandwidth": 50e9},
        "3 NICs that are slower",
    ),
    "nccl with ports nearly alike": (
        with_ports((400, 1), (200, 1), (200, 1), (200, 0)),
        {"nic.per_node": 3, "nic.bandwidth": 25e9},
        "200 to 400 Gb/s",
    ),
    "nccl with a console": (
        nccl(lambda i: nvlink("a", 12, "0x068000")).replace(
            "</cpu>", '<pci busid="v" class="0x030000"/></cpu>'
        ),
        {"devices_per_node": 4, "intra.kind": "switch"},
        "1 display devices",
    ),
    "simai": (
        SIMAI,
        {"nodes": 2, "intra.bandwidth": 100e9, "nic.latency": 2e-6, "fabric.oversubscription": 4},
        "4 GPUs, 2 NVSwitches, 3 switches, 10 links",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_format(imported, case):
    text, fields, remark = CASES[case]
    cluster, said = imported(text)
    assert {path: field(cluster, path) for path in fields} == fields
    assert remark in said
    assert imported("\ufeff" + text.replace("\n", "\r\n")) == (cluster, said)


NCCL_RING = nccl(lambda i: nvlink((i + 1) % 4, 3) + nvlink((i - 1) % 4, 3))
ASTRA_TIERS = astra("FullyConnected, Switch, Switch", "4, 2, 3", "100, 50, 10", "1, 500, 1000")
SLOW_GPU = SIMAI.replace("3 7 200Gbps", "3 7 100Gbps")


@pytest.mark.parametrize(
    ("text", "n_links", "ends", "rate"),
    [
        (ASTRA_TIERS, 24 * 3 // 2 + 24 + 24, ("d9", "s13"), 10 * GIB),
        (astra("Ring, Ring", "4, 8", "9, 8", "1, 1"), 2 * 32, ("d29", "d1"), 8 * GIB),
        (NCCL_RING, 4, ("d0", "d3"), 60e9),
        (smi("GPU0 X NV1 NV2", "GPU1 NV1 X SYS", "GPU2 NV2 SYS X"), 2, ("d0", "d2"), 50e9),
        (SLOW_GPU, 10, ("d3", "s3"), 12.5e9),
        (SIMAI.replace("7 8 100Gbps", "7 8 50Gbps"), 10, ("s3", "s4"), 6.25e9),
        (SIMAI.replace("1 6 2", "1 7 2").replace("3 7 2", "3 6 2"), 10, ("d3", "s2"), 25e9),
        ("3 2 0 0 2 H100\n\n0 1 8Gbps 1us 0\n1 2 8Gbps 1us 0", 2, ("d1", "d2"), 1e9),
    ],
    ids="tiers rings nccl smi slow-gpu slow-leaf crossed direct".split(),
)
def test_links_that_do_not_fit_like_nodes_are_kept(imported, text, n_links, ends, rate):
    links = imported(text)[0]["graph"]["links"]
    (link,) = (link for link in links if (link["from"], link["to"]) == ends)
    assert (len(links), field(link, "bandwidth")) == (n_links, rate)


@pytest.mark.parametrize(
    ("text", "nodes", "fields", "remark"),
    [
        (
            astra("Switch, Ring", "8, 4", "400, 50", "900, 1000"),
            4,
            {"intra.bandwidth": 400 * GIB, "intra.latency": 1.8e-6, "fabric.dims": [4]},
            "8 NPUs to a neighbour become one",
        ),
        (ASTRA_TIERS, 6, {"fabric.oversubscription": 5, "fabric.hop_latency": 500e-9}, "tiers"),
        (NCCL_RING, 2, {"intra.bandwidth": 2 * 60e9 / 3}, "an even mesh with the same 120 GB/s"),
        (SLOW_GPU, 2, {"nic.bandwidth": 25e9}, "GPU 0 and its leaf stand for all"),
    ],
    ids="ring tiers nccl simai".split(),
)
def test_a_number_of_nodes_asks_for_like_nodes(imported, text, nodes, fields, remark):
    cluster, said = imported(text, options=("--nodes", nodes))
    assert {path: field(cluster, path) for path in fields} == fields
    assert remark in said


def test_an_astra_ring_takes_its_textbook_time(tutti, imported):
    imported(astra("Ring", 8, 50, 500))
    result = tutti.result("sim", "--cluster", "out.json", "--op", "sendrecv", "--bytes", "1GiB")
    assert result["time_us"] == pytest.approx(0.5 + 1e6 / 50)


def test_every_field_is_from_a_file_or_is_said_to_be_assumed(imported):
    cluster, said = imported(SLURM, CASES["smi switch"][0], options=("--set", "nic.latency=2us"))
    assumed = {path for path, source in cluster["sources"].items() if "assumed" in source}
    assert assumed == set(re.findall(r"(\S+) = .* is assumed", said))
    assert assumed == {
        *("intra.bandwidth", "intra.latency", "nic.per_node", "nic.bandwidth"),
        *("fabric.oversubscription", "fabric.pod_oversubscription"),
    }
    assert (cluster["nodes"], cluster["devices_per_node"]) == (15, 3)
    assert (cluster["sources"]["nodes"], cluster["sources"]["intra.kind"]) == ("file0", "file1")
    assert "leaves have 3 to 4 nodes" in cluster["notes"]


@pytest.mark.parametrize(
    ("preset", "links", "rate", "generation"),
    [
        ("dgx-a100", 8, 200e9, "ampere"),
        ("dgx-h100", 8, 200e9, "hopper"),
        ("dgx-h100", 16, 400e9, "hopper"),
        ("dgx-b200", 9, 450e9, "blackwell"),
        ("dgx-h100", 18, 450e9, None),
        ("dgx-b200", 18, 900e9, None),
    ],
)
def test_the_count_of_nvlinks_overrules_a_preset(imported, preset, links, rate, generation):
    cluster, said = imported(switched([links] * 8), options=("--cluster", preset))
    assert field(cluster, "intra.bandwidth") == rate
    assert ("intra.bandwidth" in said) == (generation is not None)
    assert generation is None or cluster["vendor"]["generation"] == generation


def test_hints_of_bus_ids_keep_the_presets_node(tutti, imported):
    cluster, said = imported(BUS_IDS, options=("--cluster", "pcie-box"))
    assert cluster["intra"] == tutti.json("topo", "pcie-box")["intra"]
    assert "are kept" in said


def test_a_rank_table_is_not_taken_for_a_cluster(tutti, tmp_path):
    (tmp_path / "table.json").write_text(rank_table(2, 2))
    assert "tutti topo import" in tutti.refuses("sim", "--cluster", "table.json")


def test_a_preset_gives_the_rest(tutti, imported):
    cluster, said = imported(rank_table(4, 4, 4), options=("--cluster", "ascend-910b"))
    resized = tutti.json("topo", "ascend-910b", "--nodes", 3, "--devices-per-node", 4)
    assert "is assumed" not in said
    for key in ("nodes", "devices_per_node", "intra", "nic", "fabric", "device"):
        assert cluster[key] == resized[key]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "not an ASTRA-sim network file"),
        (astra("Ring", 8, "tbd", 1), 'line 3: bandwidth: "tbd"'),
        (astra("Rink", 8, 1, 1), "Ring"),
        (astra("Ring, Ring", 8, 1, 1), "npus_count has 1 entries"),
        (astra("Ring, Ring", "4096, 4096", "1, 1", "1, 1"), "limit"),
        ("topology: [Ring\nnpus_count: [8]", "line 2, column 11: not valid YAML"),
        (astra("Ring", 8, 1, 1) + "latency: [2]", "line 5: latency is given twice"),
        (astra("Ring", 8, 1, 1) + "---\n" + astra("Ring", 4, 1, 1), "line 6: a second document"),
        (astra("Ring", 8, 1, "''"), "is not a number of nanoseconds"),
        ("npus_count: " + "[" * 100_000, "nested more than 64"),
        ("npus_count: [" + "1," * 100_000 + "]", "limit of 10000 items"),
        ("&a {<<: [*a, *a], npus_count: [8]}", "topology is missing"),
        ("a: &a [1, 1]\nb: &b [*a, *a]\ntopology: [*b, *b]", "one value for each dimension"),
        ("// two servers\n" + rank_table(1, 1), "JSON allows no comments"),
        (" \n", "is empty"),
        ("<graphs/>", "<graphs>"),
        ("<system><cpu>\n</system>", "not well-formed"),
        (BUS_IDS, "a GPU's class"),
        ('{"version": "2.0", "peer_list": [{"local_id": 0}]}', "topology file of one Ascend"),
        ('{"decode_device_list": []}', "lists nothing"),
        ("<system/>", "0 GPUs"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><system/>', "entities"),
        (nccl(lambda i: nvlink(0, "many")), 'line 2: count="many"'),
        (smi("GPU0 X NV1", "GPU1 NV1"), "line 3: GPU1 has 1 cells"),
        ("GPU0 GPU1\nGPU0 X SYS", "2 columns but 1 rows"),
        ("SwitchName=a Nodes=n[3-1]", "line 1"),
        ("SwitchName=a Nodes=n[1-3", "no list of ranges"),
        ("SwitchName=a Nodes=n\nSwitchName=b Switches=c", "line 2: there is no other switch"),
        ("SwitchName=a Nodes=n\nSwitchName=a Nodes=m", "given twice"),
        (SIMAI.rpartition("7 8")[0], "counts 10 links, but 9 follow"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(tutti, tmp_path, text, message):
    (tmp_path / "bad").write_text(text)
    assert message in tutti.refuses("topo", "import", "bad")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the published samples are absent")
@pytest.mark.parametrize(
    ("name", "size", "counts"),
    [
        ("Ring_8npus.yml", (8, 1), "8 NPUs, Ring 8"),
        ("HGX-H100-validated.yml", (1, 8), "8 NPUs, Switch 8"),
        ("hgx_h100_32gpu.yml", (4, 8), "32 NPUs, Switch 8 x Ring 4"),
        ("tpu_v3_32_2dtorus.yml", (32, 1), "32 NPUs, Ring 4 x Ring 8"),
        ("Ring_FullyConnected_Switch.yml", (32, 2), "64 NPUs, Ring 2 x FullyConnected 8 x"),
        ("network_cfg.yml", (8, 1), "8 NPUs, Ring 8"),
        ("dgx_v100_8gpu.yml", None, '"tbd"'),
        ("ndv4-topo.xml", (1, 8), "4 cpu, 20 pci, 8 GPUs, 8 NICs"),
        ("ndv5-topo.xml", (1, 8), "2 cpu, 24 pci, 8 GPUs, 8 NICs"),
        ("p4d-24xl-topo.xml", (1, 8), "2 cpu, 16 pci, 8 GPUs, 4 NICs"),
        ("ncv4-topo.xml", (1, 4), "4 cpu, 4 pci, 4 GPUs, 1 NICs"),
        ("topo_8p_940.xml", (1, 8), "2 cpu, 40 pci, 8 GPUs, 8 NICs, 56 GPU links"),
        ("topo_8p6l_4nic.xml", (1, 8), "2 cpu, 20 pci, 8 GPUs, 4 NICs, 48 GPU links"),
        ("topo_8p_pcie.xml", (1, 8), "1 cpu, 19 pci, 8 GPUs, 1 NICs"),
        ("constructed-hgx-h100.xml", (1, 8), "2 cpu, 24 pci, 8 GPUs, 8 NICs, 32 GPU links"),
        ("constructed-hgx-h100.smi.txt", (1, 8), "8 GPUs, 8 NICs, up to 18 NVLinks"),
        ("ncv4-graph.xml", None, "<graphs>"),
        ("Rail_*_16g_*", (2, 8), "16 GPUs, 2 NVSwitches, 16 switches, 96 links"),
        ("Rail_*_64gpu_*", (1, 8), "8 GPUs, 1 NVSwitches, 72 switches, 528 links"),
        ("v1.0-1x8.json", (1, 8), "8 ranks"),
        ("v1.0-2x8.json", (2, 8), "16 ranks"),
        ("unversioned-1x1.json", (1, 1), "1 ranks"),
        ("v1.0-2x8-masked.json", None, "no IPv4 or IPv6 address"),
        ("v1.0-2x8-cross-cluster-masked.json", None, "no IPv4 or IPv6 address"),
    ],
)
def test_published_samples(tutti, name, size, counts):
    (path,) = SAMPLES.rglob(name)
    assert counts in tutti("topo", path, "-o", "out.json", status=0 if size else 2).stderr
    if size:
        result = tutti.result("sim", "--cluster", "out.json", "--bytes", "1MiB")
        assert (result["nodes"], result["devices_per_node"]) == size


def draw(tutti, *options):
    tutti("topo", *options, "-o", "picture.SVG")
    return list(ElementTree.parse(tutti.folder / "picture.SVG").getroot())


def test_a_picture_has_the_clusters_parts(tutti, cluster):
    name = "</text><script>&'\x07"
    parts = draw(tutti, cluster(6, 4, name=name, fabric={"nodes_per_leaf": 2}))
    classes = [part.get("class") for part in parts]
    counts = {kind: classes.count(kind) for kind in ("node", "switch", "device", "nic", "mesh")}
    assert counts == {"node": 6, "switch": 3 + 1, "device": 4, "nic": 4, "mesh": 4 * 3 // 2}
    assert name[:-1] + " " in [part.text for part in parts]
    assert "200 GB/s" in [part.text for part in parts]  # a leaf's uplinks: 2 x 4 x 25


@pytest.mark.parametrize(
    "fabric",
    [{"kind": "torus"}, {"nodes_per_leaf": 8, "nodes_per_pod": 64, "rail_optimized": True}],
)
def test_a_large_cluster_makes_a_small_picture(tutti, cluster, fabric):
    assert 50 < len(draw(tutti, cluster(1024, 64, fabric=fabric))) < 1000
