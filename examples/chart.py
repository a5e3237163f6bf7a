"""Draws the README's chart: what a plan gains over NCCL. It needs matplotlib.

python3 examples/chart.py docs/images/tuning.svg
"""

import sys

import matplotlib.pyplot as plt
import tutti

tuned = tutti.tune(cluster="dgx-h100", nodes=64, op="allgather", bytes="64KiB..1GiB")
sizes = [row["bytes"] for row in tuned]

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tutti"})
figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
for label, field in {"NCCL, imitated": "library_us", "tuned plan": "time_us"}.items():
    axes.plot(sizes, [row[field] / 1000 for row in tuned], marker=".", label=label)
axes.set(title="Predicted AllGather on 64 x 8 H100", xscale="log", ylim=(0, None))
axes.set(xlabel="Message size", ylabel="Time (ms)")
axes.set_xticks([2**16, 2**20, 2**24, 2**28], ["64 KiB", "1 MiB", "16 MiB", "256 MiB"])
axes.minorticks_off()
axes.legend(frameon=False)
figure.savefig(sys.argv[1], metadata={"Date": None})
