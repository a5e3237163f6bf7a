"""An AllReduce of one's own, which is proved, predicted, tuned and run."""

import tutti

NODE, FABRIC = 0, 1


@tutti.algorithm("allreduce", levels=2, parameters={"strands": [1, 2, 4]}, loops_in_flight=2)
def two_level(loop: tutti.Loop, strands: int) -> None:
    """The built-in mesh inside each node, and a ring between the nodes."""
    me, n_nodes = loop.index[FABRIC], loop.size[FABRIC]
    left, right = loop.rank_of(FABRIC, me - 1), loop.rank_of(FABRIC, me + 1)
    for strand in loop.data.split(strands):
        parts = loop.reduce_scatter("mesh", NODE, strand).split(n_nodes)
        for step in range(n_nodes - 1):
            loop.send(right, parts[me - step - 1])
            loop.recv_reduce(left, parts[me - step - 2])
        for step in range(n_nodes - 1):
            loop.send(right, parts[me - step])
            loop.recv(left, parts[me - step - 1])
        loop.all_gather("mesh", NODE, strand)


cluster = tutti.Cluster("ascend-910b", nodes=3, devices_per_node=2)
tutti.verify(cluster, algo=two_level, bytes=[1000, "4MiB"])
(plain,) = tutti.simulate(cluster, algo=two_level, bytes="4MiB")
(tuned,) = tutti.tune(cluster, algo=two_level, bytes="4MiB", output="plan.json")
(real,) = tutti.run(plan="plan.json")
print(f"predicted: {plain['time_us']:.0f} us")
print(f"tuned: {tuned['time_us']:.0f} us with {tuned['parameters']}")
print(
    f"run: {real['wrong']} wrong, same schedule: {real['schedule_hash'] == tuned['schedule_hash']}"
)
