"""What is believed of the costs of NCCL and RCCL before any measurement.

A cluster's value of a field is the figure below, times three factors: one for all clusters, one for
its kind of hardware, and one of its own. Spreads are standard deviations of the factors'
logarithms, or for a share of its log-odds.
"""

from dataclasses import dataclass

TIME, RATE, SHARE = "us", "GB/s", ""
NVIDIA = ("volta", "ampere", "hopper", "blackwell")
KINDS = (*NVIDIA, "cdna", "pcie")


@dataclass(frozen=True)
class Spreads:
    library: float
    kind: float
    cluster: float


@dataclass(frozen=True)
class Group:
    """Fields with one cause, which move together as well as each alone."""

    together: Spreads
    alone: Spreads
    by_kind: tuple[float, ...] = (1, 1, 1, 1, 1, 1)


# The published floors of DGX A100 and B200 are a fifth and a half above that of the H100.
HOST = Group(Spreads(0, 0.2, 0.15), Spreads(0.8, 0.3, 0.15), (1, 1.5, 1, 1.3, 1.5, 1))
HOP = Group(Spreads(0, 0.3, 0.08), Spreads(0.7, 0.25, 0.08), (1, 1.7, 1, 1.7, 1, 1.5))
CORE = Group(Spreads(0, 0.15, 0.03), Spreads(0.6, 0.2, 0.05), (0.55, 0.75, 1, 1.15, 1.3, 0.6))
LINK = Group(Spreads(0, 0, 0), Spreads(0.7, 0.35, 0.15))
SWITCH = Group(Spreads(0, 0, 0), Spreads(0.7, 0.9, 0.15))
NETWORK = Group(Spreads(0, 0.05, 0.4), Spreads(0.6, 0.1, 0.3))
PROXY = Group(Spreads(0, 0.05, 0.25), Spreads(0.9, 0.1, 0.25))
NIC = Group(Spreads(0, 0, 0), Spreads(0.8, 0.5, 0.4))


@dataclass(frozen=True)
class Field:
    path: str
    unit: str
    figure: float
    group: Group
    kinds: tuple[str, ...] = KINDS

    def prior(self, kind: str) -> float:
        return self.figure * self.group.by_kind[KINDS.index(kind)]


LINKED = KINDS[:-1]
MESHED = ("volta", "cdna")
SWITCHED = ("hopper", "blackwell")

FIELDS = (
    Field("intra.latency", TIME, 0.7, HOP),
    Field("intra.efficiency", SHARE, 0.83, LINK),
    Field("intra.uplink_efficiency", SHARE, 0.5, LINK, ("pcie",)),
    Field("nic.latency", TIME, 3, NETWORK),
    Field("nic.efficiency", SHARE, 0.92, NIC),
    Field("device.launch", TIME, 5, HOST),
    Field("vendor.ll.intra.rate", RATE, 10, CORE),
    Field("vendor.ll.copy", RATE, 15, CORE),
    Field("vendor.ll.intra.ramp", TIME, 1, HOP),
    Field("vendor.ll.intra.efficiency", SHARE, 0.7, LINK, ("pcie",)),
    Field("vendor.ll.nic.rate", RATE, 1.5, PROXY),
    Field("vendor.ll.nic.ramp", TIME, 10, NETWORK),
    Field("vendor.ll.proxy", TIME, 0.4, NETWORK),
    Field("vendor.ll128.launch", TIME, 5, HOST, LINKED),
    Field("vendor.ll128.intra.latency", TIME, 1, HOP, LINKED),
    Field("vendor.ll128.intra.rate", RATE, 20, CORE, LINKED),
    Field("vendor.ll128.copy", RATE, 30, CORE, LINKED),
    Field("vendor.ll128.nic.latency", TIME, 4, NETWORK, LINKED),
    Field("vendor.ll128.nic.rate", RATE, 15, PROXY, LINKED),
    Field("vendor.ll128.proxy", TIME, 1.5, NETWORK, LINKED),
    Field("vendor.simple.launch", TIME, 7, HOST),
    Field("vendor.simple.intra.latency", TIME, 2.8, HOP),
    Field("vendor.simple.intra.ramp", TIME, 1, HOP),
    Field("vendor.simple.intra.rate", RATE, 24, CORE),
    Field("vendor.simple.copy", RATE, 24, CORE),
    Field("vendor.simple.nic.latency", TIME, 20, NETWORK),
    Field("vendor.simple.nic.ramp", TIME, 10, NETWORK),
    Field("vendor.simple.nic.rate", RATE, 30, CORE),
    Field("vendor.simple.proxy", TIME, 3, NETWORK),
    Field("vendor.tree.nic.latency", TIME, 2, NETWORK),
    Field("vendor.tree.nic.ramp", TIME, 20, NETWORK),
    Field("vendor.tree.nic.efficiency", SHARE, 0.93, NIC),
    Field("vendor.nvls.launch", TIME, 18, HOP, SWITCHED),
    Field("vendor.nvls.copy", RATE, 20, CORE, SWITCHED),
    Field("vendor.nvls.intra.efficiency", SHARE, 0.8, SWITCH, SWITCHED),
    Field("vendor.nvls.nic.latency", TIME, 20, NETWORK, SWITCHED),
    Field("vendor.p2p.launch", TIME, 0.8, HOST),
    Field("vendor.p2p.per_peer", TIME, 0.3, HOST),
    Field("vendor.p2p.proxy", TIME, 3, NETWORK),
    Field("vendor.p2p.intra.channel", RATE, 20, CORE),
    Field("vendor.p2p.intra.efficiency", SHARE, 0.94, LINK),
    Field("vendor.p2p.nic.latency", TIME, 20, NETWORK),
    Field("vendor.p2p.nic.ramp", TIME, 15, NETWORK),
    Field("vendor.p2p.nic.channel", RATE, 14, PROXY),
    Field("vendor.p2p.nic.efficiency", SHARE, 0.92, NIC),
)
