"""Draws the README's chart: what tuning gains over fixed algorithms. It needs matplotlib.

python3 examples/chart.py docs/images/tuning.svg
"""

import sys
from typing import Any

import matplotlib.pyplot as plt
import tutti

CALL: dict[str, Any] = {"cluster": "ascend-910b", "bytes": "64KiB..1GiB"}

tuned = tutti.tune(for_="tutti", **CALL)
sizes = [row["bytes"] for row in tuned]
bound = [row["busbw_gbs"] * row["time_us"] / row["bound_us"] for row in tuned]

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tutti"})
figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
axes.plot(sizes, bound, "--", color="gray", label="limit of the links")
for label, rows in {
    "tuned for tutti's engine": tuned,
    "tuned for HCCL": tutti.tune(**CALL),
    "HCCL's choice, imitated": tutti.simulate(**CALL),
}.items():
    axes.plot(sizes, [row["busbw_gbs"] for row in rows], marker=".", label=label)
axes.set(title="Predicted AllReduce on 4 x 8 Ascend 910B", xscale="log")
axes.set(xlabel="Message size", ylabel="Bus bandwidth (GB/s)")
axes.set_xticks([2**16, 2**20, 2**24, 2**28], ["64 KiB", "1 MiB", "16 MiB", "256 MiB"])
axes.minorticks_off()
figure.legend(frameon=False, loc="outside lower center", ncols=4)
figure.savefig(sys.argv[1], metadata={"Date": None})
