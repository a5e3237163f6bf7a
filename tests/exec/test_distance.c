/* Shared memory between cores that share no cache. No test can choose its cores, so the trials'
 * times are given, or their verdict. */
#include "exec/engine/private.h"
#include "exec/transport/shm/shm-private.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

typedef struct {
  double writing[SHM_N_STORES], reading[SHM_N_STORES];
} Times;

/* Nanoseconds, as measured on Zen 3. */
static const Times near = { { 190, 400 }, { 130, 310 } }, far = { { 700, 510 }, { 550, 390 } };
/* What the writer would save, the reader would more than lose. */
static const Times near_with_slow_stores = { { 450, 350 }, { 130, 500 } };

static void
test_two_trials_in_a_row_change_the_stores (void **state G_GNUC_UNUSED)
{
  static const struct {
    const Times *times;
    gboolean is_distant, tries_again_at_once;
  } trials[] = {
    { &near, FALSE, FALSE }, { &far, FALSE, TRUE }, { &near_with_slow_stores, FALSE, FALSE },
    { &far, FALSE, TRUE },   { &far, TRUE, FALSE }, { &near, TRUE, TRUE },
    { &far, TRUE, FALSE },   { &near, TRUE, TRUE }, { &near, FALSE, FALSE }
  };
  static ShmRing ring = { .cells_read = 1 };
  ShmEndpoint endpoint = { .out = &ring, .trials.sampled_cells = 1 };

  for (size_t i = 0; i < G_N_ELEMENTS (trials); i++) {
    for (int store = 0; store < SHM_N_STORES; store++) {
      endpoint.trials.writing_seconds[store] = trials[i].times->writing[store] * 1e-9;
      ring.reading_seconds[store] = trials[i].times->reading[store] * 1e-9;
    }
    assert_int_equal (tutti_shm_try_stores (&endpoint, 1 << 30), SHM_SAMPLED);
    assert_int_equal (endpoint.base.is_distant, trials[i].is_distant);
    assert_int_equal (endpoint.trials.bytes_to_trial == 0, trials[i].tries_again_at_once);
  }
}

static ShmEndpoint *
endpoint_to_peer (RigRank *rank)
{
  rig_barrier (rank);
  return (ShmEndpoint *) rank->engine->connections[1 - rank->rank]->endpoint;
}

static void
check_sums (RigRank *rank, const char *algo, size_t count)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .redop = TUTTI_SUM, .count = count
  };
  g_autofree int32_t *input = g_new (int32_t, count);
  g_autofree int32_t *output = g_new0 (int32_t, count);

  for (size_t i = 0; i < count; i++)
    input[i] = (int32_t) (i + count) * (rank->rank + 1);
  rank->choice.algo = algo;
  rig_call (rank, call, input, output);
  for (size_t i = 0; i < count; i++)
    g_assert_cmpint (output[i], ==, 3 * (i + count));
}

static void
sum_at_a_distance (RigRank *rank)
{
  ShmEndpoint *endpoint = endpoint_to_peer (rank);

  endpoint->base.is_distant = TRUE;
  endpoint->trials.bytes_to_trial = INT64_MAX;
  for (size_t count = 1; count < 3000000; count = 2 * count + 1) {
    check_sums (rank, "ring", count);
    check_sums (rank, "mesh-oneshot", count + 1);
  }
}

static void
test_streamed_payloads_arrive_whole (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2, .processes = TRUE }, sum_at_a_distance);
}

/* Threads expose everything to a near peer. To a distant one they copy their half of the sum. */
static void
count_copied_bytes (RigRank *rank)
{
  const size_t count = 1 << 16;
  ShmEndpoint *endpoint = endpoint_to_peer (rank);

  endpoint->trials.bytes_to_trial = INT64_MAX;
  check_sums (rank, "ring", count);
  g_assert_cmpuint (endpoint->written.bytes, ==, 0);
  endpoint->base.is_distant = TRUE;
  check_sums (rank, "ring", count);
  g_assert_cmpuint (endpoint->written.bytes, ==, count / 2 * sizeof (int32_t));
}

static void
test_only_inputs_are_exposed_to_a_distant_peer (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, count_copied_bytes);
}

/* The first trial only readies the samples, and any that disagrees is repeated at once. */
static void
count_trials (RigRank *rank)
{
  enum { MESSAGE = 1 << 20, N_MESSAGES = 20, MESSAGES_A_TRIAL = 4 };
  g_autofree char *data = g_malloc0 (MESSAGE);
  ShmEndpoint *endpoint = endpoint_to_peer (rank);
  int n_trials = 0;

  for (int i = 0; i < N_MESSAGES; i++) {
    const uint64_t sampled_cells = endpoint->trials.sampled_cells;
    rig_finish (rank, rig_start_message (rank, 0, data, MESSAGE));
    rig_barrier (rank);
    n_trials += endpoint->trials.sampled_cells != sampled_cells;
  }
  g_assert_true (rank->rank == 0 ? n_trials >= N_MESSAGES / MESSAGES_A_TRIAL : n_trials == 0);
}

static void
test_a_writer_keeps_trying_whether_it_copies_or_lends (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2, .processes = TRUE }, count_trials);
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, count_trials);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_two_trials_in_a_row_change_the_stores),
    cmocka_unit_test (test_streamed_payloads_arrive_whole),
    cmocka_unit_test (test_only_inputs_are_exposed_to_a_distant_peer),
    cmocka_unit_test (test_a_writer_keeps_trying_whether_it_copies_or_lends),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
