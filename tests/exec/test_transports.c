/* One suite, run over every transport that this machine has, or over the one that is named. */
#include "algos/schedule/builder.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#define LARGE ((size_t) 6 << 20)

static const TuttiTransport *transport;
static gboolean processes;

static void
run_on (int n_ranks, RigMain rank_main)
{
  rig_run (
      (RigJob){ .nodes = 1, .per_node = n_ranks, .transport = transport, .processes = processes },
      rank_main);
}

static uint8_t *
random_bytes (uint64_t seed, size_t count)
{
  uint64_t *words = g_new (uint64_t, count / 8 + 1);

  for (size_t i = 0; i <= count / 8; i++)
    words[i] = tutti_mix (seed << 40, i);
  return (uint8_t *) words;
}

static TuttiCall
batch (const TuttiBlock *sends, int n_sends, const TuttiBlock *recvs, int n_recvs)
{
  return (TuttiCall){ .op = TUTTI_SENDRECV,
                      .dtype = TUTTI_UINT8,
                      .sends = sends,
                      .n_sends = n_sends,
                      .recvs = recvs,
                      .n_recvs = n_recvs };
}

/* Around each limit: the cache line, the eager size, a fragment, a ring. */
static void
exchange_sizes (RigRank *rank)
{
  static const size_t limits[] = {
    1, 16, 64, TUTTI_EAGER_BYTES, 32 << 10, TUTTI_MAX_EAGER, TUTTI_MAX_FRAGMENT, 2 << 20, LARGE
  };
  g_autofree uint8_t *own = random_bytes (rank->rank, LARGE + 1);
  g_autofree uint8_t *peers = random_bytes (1 - rank->rank, LARGE + 1);
  g_autofree uint8_t *got = g_malloc (LARGE + 2);

  for (size_t i = 0; i < G_N_ELEMENTS (limits); i++)
    for (size_t size = limits[i] - 1; size <= limits[i] + 1; size++) {
      const TuttiBlock block = { 1 - rank->rank, 0, size };
      memset (got, 7, size + 1);
      rig_call (rank, batch (&block, 1, &block, 1), own, got);
      g_assert_true (memcmp (got, peers, size) == 0 && got[size] == 7);
    }
}

static void
test_sizes_cross_both_ways (void **state G_GNUC_UNUSED)
{
  run_on (2, exchange_sizes);
}

#define N_MESSAGES 600

static size_t
message_size (int index)
{
  return tutti_mix (1, index) % (index % 10 == 0 ? 40000 : 3000);
}

/* One side batches what the other posts singly, and there is far more than the credit allows. */
static void
batch_against_singles (RigRank *rank)
{
  TuttiBlock blocks[N_MESSAGES];
  uint64_t total = 0;

  for (int i = 0; i < N_MESSAGES; total += blocks[i++].count)
    blocks[i] = (TuttiBlock){ 1 - rank->rank, total, message_size (i) };

  g_autofree uint8_t *sent = random_bytes (3, total);
  for (int sender = 0; sender < 2; sender++) {
    g_autofree uint8_t *got = g_malloc0 (total);
    const int n = rank->rank == 0 ? N_MESSAGES : 1, n_sends = rank->rank == sender ? n : 0;
    for (int i = 0; i < N_MESSAGES; i += n)
      rig_call (rank, batch (&blocks[i], n_sends, &blocks[i], n - n_sends), sent, got);
    g_assert_true (rank->rank == sender || memcmp (got, sent, total) == 0);
  }
}

static void
test_a_batch_meets_single_calls (void **state G_GNUC_UNUSED)
{
  run_on (2, batch_against_singles);
}

#define PIECE 1000

/* The receiver takes the messages last first, one at a time, so the sender runs out of credit. */
static void
write_reversed (TuttiBuilder *builder, uint64_t loop G_GNUC_UNUSED, void *state G_GNUC_UNUSED)
{
  const gboolean sends = tutti_builder_call (builder)->rank == 0;

  for (int i = 0; i < N_MESSAGES; i++) {
    const int index = sends ? i : N_MESSAGES - 1 - i;
    const TuttiPeer peer = { .rank = sends, .channel = index };
    const TuttiRange range = tutti_builder_range (builder, sends ? TUTTI_INPUT : TUTTI_OUTPUT,
                                                  (uint64_t) index * PIECE, PIECE);
    if (sends) {
      tutti_builder_send (builder, peer, range);
    } else {
      tutti_builder_recv (builder, peer, range);
      tutti_builder_fence (builder);
    }
  }
}

static void
run_task (TuttiTask *task, const void *input, void *output)
{
  GError *error = NULL;

  if (tutti_task_start (task, &(TuttiBuffers){ input, output, NULL }, &error))
    tutti_task_wait (task, &error);
  g_assert_no_error (error);
}

static void
receive_in_reverse (RigRank *rank)
{
  const size_t count = (size_t) N_MESSAGES * PIECE;
  g_autoptr (TuttiTask) task = rig_task (rank, TUTTI_BROADCAST, count, write_reversed);
  g_autofree uint8_t *sent = random_bytes (4, 4 * count);
  g_autofree uint8_t *got = g_malloc0 (4 * count);

  run_task (task, sent, got);
  g_assert_true (rank->rank == 0 || memcmp (got, sent, 4 * count) == 0);
}

static void
test_no_credit_is_no_deadlock (void **state G_GNUC_UNUSED)
{
  run_on (2, receive_in_reverse);
}

static TuttiRange
every_other (TuttiBuilder *builder, TuttiBuffer buffer, uint64_t piece)
{
  for (uint64_t start = 0; start < tutti_builder_call (builder)->count; start += 2 * piece)
    tutti_builder_add_piece (builder, (TuttiPiece){ buffer, start, piece });
  return tutti_builder_take_range (builder);
}

/* Single elements are sent, and added to pieces of three. */
static void
write_strided (TuttiBuilder *builder, uint64_t loop G_GNUC_UNUSED, void *state G_GNUC_UNUSED)
{
  const TuttiPeer peer = { .rank = 1 - tutti_builder_call (builder)->rank };
  const TuttiRange target = every_other (builder, TUTTI_OUTPUT, 3);

  tutti_builder_send (builder, peer, every_other (builder, TUTTI_INPUT, 1));
  tutti_builder_recv_reduce (builder, peer, target, target);
}

static void
reduce_strided (RigRank *rank)
{
  for (int count = 600; count <= 60000; count *= 10) {
    g_autoptr (TuttiTask) task = rig_task (rank, TUTTI_ALLREDUCE, count, write_strided);
    g_autofree int32_t *input = g_new (int32_t, count);
    g_autofree int32_t *output = g_new (int32_t, count);

    for (int i = 0; i < count; i++) {
      input[i] = i;
      output[i] = 1000000;
    }
    run_task (task, input, output);
    for (int i = 0; i < count; i++)
      g_assert_cmpint (output[i], ==, 1000000 + (i % 6 < 3 ? 2 * (i / 6 * 3 + i % 6) : 0));
  }
}

static void
test_ends_may_cut_a_message_differently (void **state G_GNUC_UNUSED)
{
  run_on (2, reduce_strided);
}

/* Every pair opens its connection from both ends at the same moment. */
static void
all_to_all_at_once (RigRank *rank)
{
  int32_t input[8], output[8];

  for (int i = 0; i < 8; i++)
    input[i] = 10 * rank->rank + i;
  rank->choice.algo = g_intern_string ("mesh");
  rig_meet (rank);
  rig_call (rank, (TuttiCall){ .op = TUTTI_ALLTOALL, .dtype = TUTTI_INT32, .count = 1 }, input,
            output);
  for (int i = 0; i < 8; i++)
    g_assert_cmpint (output[i], ==, 10 * i + rank->rank);
}

static void
test_both_ends_open_at_once (void **state G_GNUC_UNUSED)
{
  run_on (8, all_to_all_at_once);
}

static void
send_and_leave (RigRank *rank)
{
  const TuttiBlock block = { 1 - rank->rank, 0, 4 };
  char got[4];

  if (rank->rank == 0) {
    rig_call (rank, batch (&block, 1, NULL, 0), "bye", NULL);
    rig_leave (rank);
  }
  rig_meet (rank);
  if (rank->rank == 1) {
    rig_call (rank, batch (NULL, 0, &block, 1), NULL, got);
    g_assert_cmpstr (got, ==, "bye");
    g_autoptr (GError) error = rig_try (rank, batch (NULL, 0, &block, 1), NULL, got);
    rig_assert_says (error, "rank 0 has left");
  }
}

static void
test_a_message_outlives_its_sender (void **state G_GNUC_UNUSED)
{
  run_on (2, send_and_leave);
}

/* Under the sanitizers this also shows that no endpoint keeps a buffer of the failed call. */
static void
abort_in_mid_message (RigRank *rank)
{
  const size_t size = 8 * LARGE;
  const TuttiBlock block = { 1 - rank->rank, 0, size };
  const TuttiCall barrier = { .op = TUTTI_BARRIER, .rank = rank->rank, .n_ranks = 2 };
  g_autoptr (GError) reason = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "enough");
  g_autoptr (GError) error = NULL;
  uint8_t *input = g_malloc0 (size), *output = g_malloc0 (size);

  input[0] = 1;
  TuttiPrepared *prepared = rig_start (rank, batch (&block, 1, &block, 1), input, output);
  while (rank->rank == 0 && output[0] == 0)
    tutti_engine_progress (rank->engine);
  if (rank->rank == 0)
    tutti_comm_abort (rank->comm, reason);
  g_assert_false (tutti_task_wait (prepared->task, &error));
  rig_assert_says (error, "enough");
  tutti_cache_release (rank->cache, prepared);
  g_free (input);
  g_free (output);

  g_autoptr (TuttiComm) comm = tutti_comm_new (rank->engine, 1, NULL, 0, 60, NULL);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (rank->cluster, (TuttiShape){ 2, 1 }, 0);
  g_autoptr (TuttiCache) cache =
      tutti_cache_new (comm, team, (TuttiLimits){ .buffer_bytes = 4096 }, NULL, NULL);
  g_assert_true (tutti_cache_run (cache, &barrier, &(TuttiBuffers){ 0 }, NULL));
}

static void
test_a_connection_survives_a_failed_call (void **state G_GNUC_UNUSED)
{
  run_on (2, abort_in_mid_message);
}

/* The reader only looks in now and then, so the writer sleeps for want of room. */
static void
read_slowly (RigRank *rank)
{
  const TuttiBlock block = { 1 - rank->rank, 0, LARGE };
  g_autofree uint8_t *sent = random_bytes (5, LARGE);
  g_autofree uint8_t *got = g_malloc0 (LARGE);
  const gboolean sends = rank->rank == 0;

  rig_barrier (rank);
  if (sends)
    g_usleep (20000);
  TuttiPrepared *prepared = rig_start (rank, batch (&block, sends, &block, !sends), sent, got);
  while (!sends && !tutti_task_test (prepared->task))
    g_usleep (got[LARGE / 2] == 0 && got[LARGE / 2 + 1] == 0 ? 3000 : 0);
  rig_finish (rank, prepared);
  g_assert_true (sends || memcmp (got, sent, LARGE) == 0);
}

static void
test_a_slow_reader_gets_everything (void **state G_GNUC_UNUSED)
{
  run_on (2, read_slowly);
}

int
main (int argc, char **argv)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_sizes_cross_both_ways),
    cmocka_unit_test (test_a_batch_meets_single_calls),
    cmocka_unit_test (test_no_credit_is_no_deadlock),
    cmocka_unit_test (test_ends_may_cut_a_message_differently),
    cmocka_unit_test (test_both_ends_open_at_once),
    cmocka_unit_test (test_a_message_outlives_its_sender),
    cmocka_unit_test (test_a_connection_survives_a_failed_call),
    cmocka_unit_test (test_a_slow_reader_gets_everything),
  };
  int n_failed = 0;

  for (int i = 0; tutti_transports[i] != NULL; i++) {
    g_autoptr (GError) error = NULL;
    if (argc > 1 && !g_str_equal (argv[1], tutti_transports[i]->name))
      continue;
    print_message ("Transport %s\n", tutti_transports[i]->name);
    if (tutti_transport_find (tutti_transports[i]->name, &transport, &error))
      n_failed += cmocka_run_group_tests_name (transport->name, tests, NULL, NULL);
    else if (argc > 1)
      g_error ("%s", error->message);
    else
      print_message ("SKIPPED: %s\n", error->message);
  }
  print_message ("Transport shm, between processes\n");
  transport = &tutti_shm_transport;
  processes = TRUE;
  return n_failed + cmocka_run_group_tests_name ("processes", tests, NULL, NULL);
}
