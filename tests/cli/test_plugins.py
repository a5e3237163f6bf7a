"""Plug-ins, built as a user builds them."""

import json

import pytest
from conftest import ROOT

TRUSTED = {"TUTTI_PLUGINS": "elsewhere.so:mine.so"}
RING = """
static void write_loop (TuttiPluginLoop *loop) {
  int p = loop->n_ranks, me = loop->rank;
  for (int k = 1; k < p - SHORT; k++) {
    loop->send (loop, loop->rank_of (loop, 0, me + 1), loop->slice (loop->data, p, me - k));
    loop->recv_reduce (loop, loop->rank_of (loop, 0, me - 1),
                       loop->slice (loop->data, p, me - k - 1));
  }
}
"""


def plugin_of(body, fields='.operators = "allreduce"'):
    return f"""#include <tutti/plugin.h>
{body}
const TuttiPlugin tutti_plugin = {{
  .version = TUTTI_PLUGIN_VERSION, .write_loop = write_loop, {fields} }};
"""


def doing(statement):
    return f"static void write_loop (TuttiPluginLoop *loop) {{ {statement}; }}"


def test_the_example_is_tuned_stored_and_run(tutti, cluster, build, tmp_path):
    source = (ROOT / "examples/two_level.c").read_text()
    options = ("--cluster", cluster(3, 2), "--algo", build(source), "--bytes", "4MiB")
    plain = tutti.result("sim", *options)
    tuned = tutti.result("tune", *options, "-o", "plan.json")
    assert plain["parameters"] == {"strands": 1, "tree": 0}
    assert tuned["time_us"] < 0.9 * plain["time_us"]

    ran = tutti.result("run", "--plan", "plan.json", "--iters", 1, env=TRUSTED)
    assert (ran["wrong"], ran["schedule_hash"]) == (0, tuned["schedule_hash"])
    assert "mine.so" in json.dumps(json.loads((tmp_path / "plan.json").read_text()))

    build(source.replace('"ring"', '"nhr"'))
    assert "has changed since the plan was made" in tutti.refuses(
        "sim", "--plan", "plan.json", env=TRUSTED
    )


def test_a_plan_alone_loads_no_code(tutti, cluster, build, tmp_path):
    mark = tmp_path / "loaded"
    on_load = f"""#include <stdio.h>
__attribute__ ((constructor)) static void mark (void) {{ fclose (fopen ("{mark}", "w")); }}"""
    path = build(plugin_of(on_load + RING.replace("SHORT", "0"), '.operators = "reducescatter"'))
    calls = ("--op", "reducescatter", "--bytes", "4KiB")
    tutti("tune", "--cluster", cluster(2, 1), *calls, "--algo", path, "-o", "plan.json")
    mark.unlink()

    for command in ("sim", "run", "verify"):
        for env in ({}, {"TUTTI_PLUGINS": "other.so:."}):
            assert "TUTTI_PLUGINS" in tutti.refuses(command, "--plan", "plan.json", env=env)
    for target in ("hccl", "nccl-tuner", "msccl"):
        tutti("export", "--plan", "plan.json", "--to", target, status=None)
    tutti("tune", "--plan", "plan.json", "--op", "allreduce", "--bytes", "4KiB")
    tutti.refuses("sim", "--plan", "plan.json", *calls, "--algo", tmp_path / "Mi-ne.so")
    assert not mark.exists()

    named = tutti.result("sim", "--plan", "plan.json", *calls, "--algo", path)
    assert mark.exists()
    assert named == tutti.result("sim", "--plan", "plan.json", *calls, env=TRUSTED)


def test_a_ring_by_hand_takes_the_textbook_time(tutti, cluster, build):
    path = build(plugin_of(RING.replace("SHORT", "0"), '.operators = "reducescatter"'))
    options = ("--cluster", cluster(5, 1), "--op", "reducescatter", "--bytes", "5MB")
    assert tutti.result("sim", *options, "--algo", path)["time_us"] == pytest.approx(4 * (2 + 40))
    assert "does not do allreduce" in tutti.refuses(
        "sim", "--cluster", cluster(), "--algo", path, "--op", "allreduce"
    )
    assert tutti.results("sim", "--cluster", cluster(), "--algo", path)[0]["op"] == "reducescatter"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (RING.replace("SHORT", "1"), "rank"),
        (doing('loop->all_reduce (loop, "rign", 0, loop->data)'), 'did you mean "ring"'),
        (doing('loop->all_reduce (loop, "ring", 1, loop->data)'), "no level 1"),
        (doing("loop->send (loop, 99, loop->data)"), "rank 99"),
        (doing("loop->data.count++; loop->send (loop, 1, loop->data)"), "overrun"),
    ],
)
@pytest.mark.parametrize("command", ["sim", "run"])
def test_a_wrong_plugin_never_runs(tutti, cluster, build, body, message, command):
    options = ("--cluster", cluster(1, 4), "--bytes", "1KiB", "--algo", build(plugin_of(body)))
    done = tutti(command, *options, status=1)
    assert "mine.so is wrong" in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int nothing;", "defines no"),
        (plugin_of(doing(""), '.operators = "alltoall"'), "cannot do alltoall"),
        (plugin_of(doing(""), '.operators = "allreduce", .levels = 4'), "levels is 4"),
        (plugin_of(doing("")).replace("TUTTI_PLUGIN_VERSION", "7"), "version is 7"),
    ],
)
def test_a_bad_declaration_is_refused(tutti, cluster, build, source, message):
    assert message in tutti.refuses("sim", "--cluster", cluster(), "--algo", build(source))


def test_a_file_that_is_no_library_is_refused(tutti, cluster, tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    assert "cannot be loaded" in tutti.refuses("sim", "--cluster", cluster(), "--algo", "text.so")
