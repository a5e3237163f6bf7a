"""An algorithm's file in verify and in plans."""

GPU = """
  <gpu id="{me}" i_chunks="1" o_chunks="2" s_chunks="0">
    <tb id="0" send="{peer}" recv="{peer}" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="o" dstoff="{own}" {rest}/>
      <step s="1" type="s" srcbuf="i" srcoff="0" dstbuf="o" dstoff="{me}" {rest}/>
      <step s="2" type="r" srcbuf="i" srcoff="0" dstbuf="o" dstoff="{other}" {rest}/>
    </tb>
  </gpu>"""
REST = 'cnt="1" depid="-1" deps="-1" hasdep="0"'


def swap(crossed=False):
    """An AllGather of two ranks. Crossed, each puts the two blocks in the wrong order."""
    gpus = "".join(
        GPU.format(me=me, peer=1 - me, own=me ^ crossed, other=(1 - me) ^ crossed, rest=REST)
        for me in (0, 1)
    )
    head = 'name="swap" proto="Simple" nchannels="1" nchunksperloop="2" ngpus="2" inplace="0"'
    return f'<algo {head} coll="allgather">{gpus}\n</algo>\n'


def test_verify_fails_with_the_first_fault(tutti, tmp_path):
    (tmp_path / "crossed.xml").write_text(swap(crossed=True))
    args = ("verify", "--ranks", 2, "--op", "allgather", "--algo", "crossed.xml")
    row = tutti.result(*args, status=1)
    assert row["correct"] is False
    assert "rank 0" in row["fault"]
    assert row["fault"] in tutti(*args, status=1).stderr


def test_a_plan_moves_with_its_algorithm_and_pins_it(tutti, cluster, tmp_path):
    (tmp_path / "here/algos").mkdir(parents=True)
    (tmp_path / "here/algos/swap.xml").write_text(swap())
    tuned = tutti.result(
        *("tune", "--cluster", cluster(1, 2), "--op", "allgather", "--bytes", "1MiB"),
        *("--algo", "here/algos/swap.xml", "-o", "here/plan.json"),
    )
    (tmp_path / "here").rename(tmp_path / "there")
    moved = tutti.result("sim", "--plan", "there/plan.json")
    assert moved["schedule_hash"] == tuned["schedule_hash"]
    (tmp_path / "there/algos/swap.xml").write_text(swap() + "\n")
    assert "swap.xml" in tutti.refuses("sim", "--plan", "there/plan.json")
