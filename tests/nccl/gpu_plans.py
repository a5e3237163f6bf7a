"""Plans with chosen entries, for clusters of H100 nodes."""

import json

from conftest import ROOT


def entry(group, op, algo, least=0, most=2**30, **fields):
    return {"group": group, "op": op, "algo": algo, "min_bytes": least, "max_bytes": most} | fields


def write_plan(path, nodes, devices, *entries):
    cluster = json.loads((ROOT / "topologies/presets/dgx-h100.json").read_text())
    cluster |= {"nodes": nodes, "devices_per_node": devices}
    cluster["nic"]["per_node"] = devices
    plan = {"version": 1, "cluster": cluster, "buffer_bytes": "1 MiB", "entries": entries}
    path.write_text(json.dumps(plan))
    return path
