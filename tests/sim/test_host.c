/* The model of a host's processors, against arithmetic. */
#include "tests/sim/jobs.h"

#define MIB 0x1p20
#define RATE 1e9

/* Links that cost nothing, and processors that handle 1 GB/s. */
static TuttiCluster *
host_of (int ranks, const char *more)
{
  return cluster_of ("{'nodes': 1, 'devices_per_node': %d,"
                     "'intra': {'kind': 'switch', 'bandwidth': '1000000 GB/s'},"
                     "'device': {'copy': '4 GB/s', 'reduce': '2 GB/s'},"
                     "'host': {'intra': {'rate': '1 GB/s'}%s}}",
                     ranks, more);
}

static double
time_of (const TuttiCluster *cluster, TuttiOperator op, const char *algo, double bytes,
         double loop_bytes)
{
  const TuttiRequest request = { op, .bytes = (uint64_t) bytes, .in_place = op == TUTTI_BROADCAST };
  TuttiChoice choice = choice_of (algo);

  choice.loop_bytes = (uint64_t) loop_bytes;
  return predict (job_of (cluster, request, choice), NULL).seconds;
}

static void
both_ends_work_at_once_after_the_first_piece (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = host_of (2, "");

  assert_close (time_of (cluster, TUTTI_BROADCAST, "mesh-oneshot", MIB, 0), (MIB + 16384) / RATE,
                1e-6);
  assert_close (time_of (cluster, TUTTI_BROADCAST, "mesh-oneshot", 8192, 0), 2 * 8192 / RATE, 1e-6);
}

/* A rank sends and receives the whole vector in all. What it reduces, half or all of that, costs a
 * sum in place of a copy. */
static void
one_processor_sends_receives_and_reduces (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = host_of (2, "");

  assert_close (time_of (cluster, TUTTI_ALLREDUCE, "ring", MIB, 0),
                2 * MIB / RATE + MIB / 2 * (1 / 2e9 - 1 / 4e9), 1e-6);
  assert_close (time_of (cluster, TUTTI_ALLREDUCE, "doubling", MIB, 0),
                2 * MIB / RATE + MIB * (1 / 2e9 - 1 / 4e9), 1e-6);
}

static void
ranks_share_the_cores (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) roomy = host_of (4, "");
  g_autoptr (TuttiCluster) oversubscribed = host_of (4, ", 'cores': 1");

  assert_close (time_of (roomy, TUTTI_SENDRECV, "mesh", MIB, 0), 2 * MIB / RATE, 1e-6);
  assert_close (time_of (oversubscribed, TUTTI_SENDRECV, "mesh", MIB, 0), 8 * MIB / RATE, 1e-6);
}

/* A ring of two reads or writes five halves of the vector, and writes back the one that it sends
 * on. Small loops find that one in the cache. One-shot sends and sums its input in one pass. */
static void
data_that_left_the_cache_is_refilled (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) bare = host_of (2, "");
  g_autoptr (TuttiCluster) cached =
      host_of (2, ", 'caches': [{'size': '4 MiB', 'refill': '5 GB/s'}]");
  const struct {
    const char *algo;
    double bytes, loop, refilled;
  } cases[] = { { "ring", MIB / 2, 0, 0 },
                { "ring", 64 * MIB, 0, 192 * MIB },
                { "ring", 64 * MIB, MIB / 2, 160 * MIB },
                { "mesh-oneshot", 64 * MIB, 0, 128 * MIB } };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++)
    assert_close (time_of (cached, TUTTI_ALLREDUCE, cases[i].algo, cases[i].bytes, cases[i].loop),
                  time_of (bare, TUTTI_ALLREDUCE, cases[i].algo, cases[i].bytes, cases[i].loop) +
                      cases[i].refilled / 5e9,
                  1e-6);
}

/* Its sum waits for the send, so the message is stored, and then summed. */
static void
one_shot_in_place_takes_another_pass (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = host_of (2, "");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = (uint64_t) MIB, .in_place = TRUE };

  assert_close (predict (job_of (cluster, request, choice_of ("mesh-oneshot")), NULL).seconds,
                2 * MIB / RATE + MIB / 2e9, 1e-6);
}

/* The receiver of an eager message starts only once it has all arrived. */
static void
a_host_has_its_own_eager_limit (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'nodes': 1, 'devices_per_node': 2,"
                  "'intra': {'kind': 'switch', 'bandwidth': '1000000 GB/s'},"
                  "'host': {'intra': {'rate': '1 GB/s', 'eager': '64 KiB'}}}");

  assert_close (time_of (cluster, TUTTI_BROADCAST, "mesh-oneshot", 65536, 0), 2 * 65536 / RATE,
                1e-6);
  assert_close (time_of (cluster, TUTTI_BROADCAST, "mesh-oneshot", 65540, 0),
                (65540 + 16384) / RATE, 1e-6);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (both_ends_work_at_once_after_the_first_piece),
    cmocka_unit_test (one_processor_sends_receives_and_reduces),
    cmocka_unit_test (ranks_share_the_cores),
    cmocka_unit_test (data_that_left_the_cache_is_refilled),
    cmocka_unit_test (one_shot_in_place_takes_another_pass),
    cmocka_unit_test (a_host_has_its_own_eager_limit),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
