"""--report: the data in a report, and what Chromium makes of it."""

import html
import json
import re
import shutil
import subprocess

import pytest

HOSTILE = "</script><img src=x onerror=console.error(1)><!--'\"&amp;"

# Opens the reports in frames, tries every entry of every list, and prints what each then holds.
VISITOR = """<script>
const isPainted = (canvas) => canvas.getContext("2d")
  .getImageData(0, 0, canvas.width, canvas.height).data.some((value) => value !== 0);
function visit({ contentDocument: page, contentWindow: { Chart } }) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const seen = {
    text: page.querySelector("main").textContent,
    headings: all("h3").map((heading) => heading.textContent),
    painted: all("canvas").map(isPainted),
    images: all("img").map((image) => image.naturalWidth),
    lines: Chart.getChart(all("canvas")[0]).data.datasets.map(({ label, data }) => (
      [label, data.map((point) => point.y)])),
  };
  for (let i = 0; i < all("select").length; i++) {
    for (let k = all("select")[i].length; k-- > 0;) {
      all("select")[i].selectedIndex = k;
      all("select")[i].onchange();
    }
  }
  return seen;
}
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map((frame) => [frame.name, visit(frame)]);
  document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(seen));
  console.log("visited");
};
</script><pre></pre>"""


def data_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text(), re.S)[1])


def visit(folder, names):
    """Returns what each report holds, having checked that the console has nothing of theirs."""
    frames = "".join(f'<iframe name="{n}" src="{n}.html" width="1200"></iframe>' for n in names)
    (folder / "visitor.html").write_text(f"<!DOCTYPE html>{VISITOR}{frames}")
    flags = "headless no-sandbox disable-gpu disable-background-networking disable-dev-shm-usage"
    flags += " allow-file-access-from-files enable-logging=stderr dump-dom user-data-dir=profile"
    done = subprocess.run(
        ["chromium", *(f"--{flag}" for flag in flags.split())]
        + ["--host-resolver-rules=MAP * ~NOTFOUND", (folder / "visitor.html").as_uri()],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        timeout=180,
        check=True,
    )
    console = re.findall(r':CONSOLE\W.*?\] "(.*)", source', done.stderr)
    assert console == ["visited"]
    return json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", done.stdout, re.S)[1]))


def test_the_data_are_the_textbook_ones(tutti, cluster, tmp_path):
    links = ("--set", "intra.latency=0us", "--set", "nic.latency=0us")
    options = ("--cluster", cluster(2, 4), *links, "--algo", "parallel", "--split", 0.5)
    rows = tutti.results("sim", *options, "--bytes", "8MB,80MB", "--report", "r.html")
    data = data_of(tmp_path / "r.html")
    (detail,) = data["details"]
    assert data["output"]["results"] == rows
    assert detail["call"] == "allreduce of 80 MB"

    def seconds(split, size=80e6, mesh=28e9, nic=25e9):
        first = max(split / (4 * mesh), (1 - split) / (2 * nic))
        return 2 * size * (first + max(split / (8 * nic), (1 - split) / (8 * mesh)))

    assert len(detail["heat"]) == 66
    for cell in detail["heat"]:
        assert cell["time_us"] == pytest.approx(seconds(cell["split"]) * 1e6, rel=1e-3)
    length = seconds(0.5) * 1e6
    assert max(row["end_us"] for row in detail["timeline"]) == pytest.approx(length, rel=1e-3)
    busy = {row["class"]: row["max_busy_percent"] for row in detail["explanation"]["link_classes"]}
    assert busy["nic"] == pytest.approx(100 * (40e6 + 10e6) / 25e3 / length, rel=1e-3)


def test_a_call_too_large_to_follow_in_full_keeps_all_parts(tutti, cluster, tmp_path):
    options = ("--cluster", cluster(1024, 2), "--set", "nic.latency=0us", "--algo", "ring")
    row = tutti.result("sim", *options, "--bytes", "2048MB", "--report", "r.html")
    (detail,) = data_of(tmp_path / "r.html")["details"]
    assert all(cell["time_us"] >= row["bound_us"] for cell in detail["heat"])
    end = max(piece["end_us"] for piece in detail["timeline"])
    assert end == pytest.approx(row["time_us"], rel=0.03)
    classes = detail["explanation"]["link_classes"]
    crossing = sum(each["bytes"] for each in classes if each["class"] == "nic")
    crossing *= detail["explanation"]["ranks_for_each_simulated"]
    # Each node passes on all but one slice twice, which counts at both ends.
    assert crossing == pytest.approx(1024 * 2 * 2047e6 * 2, rel=0.01)


def test_measurements_are_set_beside_their_predictions(tutti, cluster, tmp_path):
    (tmp_path / "m.csv").write_text("op,nodes,devices_per_node,bytes,time_us\nsendrecv,3,1,4000,7")
    options = ("--cluster", cluster(2, 1, library="nccl"), "--bytes", 8, "--measured", "m.csv")
    assert "--report" in tutti.refuses("sim", *options)
    tutti("sim", *options, "--report", "r.html")
    (row,) = data_of(tmp_path / "r.html")["measured"]
    call = ("--nodes", 3, "--op", "sendrecv", "--bytes", 4000, "--algo", "vendor")
    assert row["time_us"] == tutti.result("sim", *options[:2], *call)["time_us"]
    assert (row["nodes"], row["measured_us"]) == (3, pytest.approx(7))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_reports_load_with_no_console_error(tutti, cluster, tmp_path):
    device = {"flops": "900 TFLOP/s", "memory": "900 GB"}
    path = cluster(2, 2, name=HOSTILE, library="nccl", device=device)
    rows = "".join(f"\nallreduce,2,2,{size},{size / 1e4 + 9}" for size in (2**10, 2**20))
    (tmp_path / "m.csv").write_text("op,nodes,devices_per_node,bytes,time_us" + rows)
    name = HOSTILE.replace('"', "")
    commands = {
        "sim": ("sim", "--bytes", "1KiB,1MiB", "--measured", "m.csv"),
        "odd": ("sim", "--op", "barrier,alltoall", "--bytes", "0,1KiB"),
        "tune": ("tune", "--bytes", "1KiB,1MiB"),
        "sweep": ("sweep", "--algo", f"parallel,{name}", "--set", f'name=a,"{name}"')
        + ("--split", "0,1", "--loop", "1KiB,4KiB", "--bytes", "8KiB"),
        "capacity": ("capacity", "--model", "llama3-8b", "--tp", 2, "--global-batch", 4)
        + ("--pp", 2, "--vpp", 2),
        "layouts": ("sweep", "capacity", "--model", "llama3-8b", "--tp", "1,2", "--seq-len", 64)
        + ("--global-batch", 4),
        "draws": ("sweep", "--bytes", "1MB", "--draws", 4, "--mend")
        + ("--set", "fault_rates.nic.slow=0.2"),
    }
    for kind, words in commands.items():
        tutti(*words, "--cluster", path, "--report", f"{kind}.html", status=int(kind == "sweep"))
    job = ("capacity", "--model", "llama3-8b")
    tutti(*job, "--serve", "--cluster", "dgx-h100", "--report", "serve.html")
    offers = ("--compare", "dgx-h100", "--devices", "4,8", "--tokens", "1T", "--hourly-price", 2)
    tutti(*job, *offers, "--tp", 4, "--pp", 1, "--cp", 1, "--report", "front.html")
    seen = visit(tmp_path, [*commands, "serve", "front"])

    assert {"The distribution over 4 draws", "What mending gains"} < set(seen["draws"]["headings"])
    assert seen["draws"]["lines"][0] == ["mended nothing", [0, 25, 50, 75, 100]]
    assert "Throughput" in seen["serve"]["headings"]
    costs = [row["cost"] for row in data_of(tmp_path / "front.html")["output"]["results"]]
    assert seen["front"]["lines"][0] == ["dgx-h100", costs]
    for kind, page in seen.items():
        assert all(page["painted"]), kind
        assert page["images"] == ([] if kind in ("layouts", "serve", "front", "draws") else [1000])
    for kind in ("sim", "tune", "capacity"):
        assert HOSTILE in seen[kind]["text"]
    for kind in ("sim", "tune", "sweep", "capacity"):
        headings = " ".join(seen[kind]["headings"])
        for part in ("Bus bandwidth against", "Split by loop", "Link use", "Timeline"):
            assert part in headings, kind
    assert "The pipeline" in seen["capacity"]["headings"]
    assert name in seen["sweep"]["text"]
    assert "Split by loop, as swept" in seen["sweep"]["headings"]
    assert "Over 2 measurements" in seen["sim"]["text"]
    assert "Tokens a second against tp" in seen["layouts"]["headings"]

    results = data_of(tmp_path / "sim.html")["output"]["results"]
    *lines, (_, fastest), (_, slowest) = seen["sim"]["lines"]
    for band, end in ((fastest, "time_low_us"), (slowest, "time_high_us")):
        assert band == pytest.approx([1.5 * row["bytes"] / row[end] / 1e3 for row in results])
    assert dict(lines) == {
        "predicted": [row["busbw_gbs"] for row in results],
        "bound": pytest.approx([1.5 * row["bytes"] / row["bound_us"] / 1e3 for row in results]),
    }
