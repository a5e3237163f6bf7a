#include "algos/call/request.h"
#include "tests/testing.h"

static TuttiCalls *
calls_of (TuttiRequest request, int n_ranks)
{
  g_autoptr (GError) error = NULL;
  TuttiCalls *calls = tutti_calls_new (&request, n_ranks, &error);

  assert_no_error (error);
  return calls;
}

static void
assert_refused (TuttiRequest request, int n_ranks, const char *text)
{
  g_autoptr (GError) error = NULL;

  assert_null (tutti_calls_new (&request, n_ranks, &error));
  assert_error_says (error, text);
}

static void
sizes_round_down_to_elements_and_blocks (G_GNUC_UNUSED void **state)
{
  static const struct {
    TuttiOperator op;
    TuttiDtype dtype;
    uint64_t asked, count, bytes;
  } cases[] = {
    { TUTTI_ALLREDUCE, TUTTI_FP32, 103, 25, 100 },  { TUTTI_REDUCE, TUTTI_FP64, 7, 0, 0 },
    { TUTTI_BROADCAST, TUTTI_INT8, 103, 103, 103 }, { TUTTI_SCATTER, TUTTI_FP16, 103, 17, 102 },
    { TUTTI_ALLGATHER, TUTTI_FP32, 103, 8, 96 },    { TUTTI_REDUCESCATTER, TUTTI_FP32, 11, 0, 0 },
    { TUTTI_ALLTOALL, TUTTI_FP32, 103, 8, 96 },     { TUTTI_ALLGATHERV, TUTTI_FP32, 103, 0, 100 },
    { TUTTI_SENDRECV, TUTTI_FP32, 103, 0, 100 },    { TUTTI_BARRIER, TUTTI_FP32, 103, 0, 0 },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCalls) calls = calls_of (
        (TuttiRequest){ .op = cases[i].op, .dtype = cases[i].dtype, .bytes = cases[i].asked }, 3);
    const TuttiCall call = tutti_calls_get (calls, 2);
    assert_int_equal (call.count, cases[i].count);
    assert_int_equal (tutti_calls_bytes (calls), cases[i].bytes);
    assert_int_equal (tutti_call_bytes (&call), cases[i].bytes);
  }
}

/* Returns: how many of the @n blocks are larger than block @index. */
static int
place_of (const TuttiBlock *blocks, int n, int index)
{
  int place = 0;

  for (int i = 0; i < n; i++)
    place += blocks[i].count > blocks[index].count;
  return place;
}

static void
skewed_blocks_follow_zipf (G_GNUC_UNUSED void **state)
{
  /* 1 + 1/2 + 1/3 + 1/4 = 25/12 */
  static const double expected[] = { 12000, 6000, 4000, 3000 };
  unsigned hottest = 0;

  for (uint64_t seed = 0; seed < 32; seed++) {
    g_autoptr (TuttiCalls) calls = calls_of (
        (TuttiRequest){ .op = TUTTI_ALLGATHERV, .bytes = 100000, .skew = 1, .seed = seed }, 4);
    const TuttiCall call = tutti_calls_get (calls, 1);
    for (int rank = 0; rank < 4; rank++) {
      const int place = place_of (call.recvs, 4, rank);
      assert_close ((double) call.recvs[rank].count, expected[place], 1e-3);
      hottest |= (unsigned) (place == 0) << rank;
    }
  }
  assert_int_equal (hottest, 0xf);
}

static void
assert_exchange_adds_up (const TuttiCalls *calls, int n, uint64_t elements)
{
  for (int from = 0; from < n; from++) {
    const TuttiCall call = tutti_calls_get (calls, from);
    uint64_t sent = 0;
    assert_true (tutti_call_check (&call, NULL));
    for (int to = 0; to < n; to++) {
      assert_int_equal (call.sends[to].offset, sent);
      assert_int_equal (call.sends[to].count, tutti_calls_get (calls, to).recvs[from].count);
      sent += call.sends[to].count;
    }
    assert_int_equal (sent, elements);
  }
}

static void
skewed_blocks_add_up_exactly (G_GNUC_UNUSED void **state)
{
  static const uint64_t totals[] = { 0, 1, 5, 1009, ((uint64_t) 1 << 42) + 1 };
  static const double skews[] = { 0, 0.5, TUTTI_MAX_SKEW };

  for (int n = 1; n <= 17; n++)
    for (size_t i = 0; i < G_N_ELEMENTS (totals) * G_N_ELEMENTS (skews); i++) {
      const uint64_t total = totals[i / G_N_ELEMENTS (skews)];
      TuttiRequest request = { .op = TUTTI_ALLTOALLV,
                               .bytes = 4 * total,
                               .skew = skews[i % G_N_ELEMENTS (skews)],
                               .seed = i };
      g_autoptr (TuttiCalls) matrix = calls_of (request, n);
      assert_exchange_adds_up (matrix, n, total);

      request.op = TUTTI_REDUCESCATTERV;
      g_autoptr (TuttiCalls) row = calls_of (request, n);
      const TuttiCall call = tutti_calls_get (row, n - 1);
      assert_int_equal (tutti_call_bytes (&call), 4 * total);
    }
}

static void
senders_favour_the_same_receivers (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCalls) calls =
      calls_of ((TuttiRequest){ .op = TUTTI_ALLTOALLVC, .bytes = 1 << 24, .skew = 2 }, 8);
  const TuttiCall first = tutti_calls_get (calls, 0);
  int hot = 0;

  while (place_of (first.sends, 8, hot) > 0)
    hot++;
  for (int rank = 1; rank < 8; rank++) {
    const TuttiCall call = tutti_calls_get (calls, rank);
    assert_int_equal (place_of (call.sends, 8, hot), 0);
    assert_int_not_equal (call.sends[hot].count, first.sends[hot].count);
  }
}

static void
no_skew_is_even (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCalls) calls =
      calls_of ((TuttiRequest){ .op = TUTTI_ALLTOALLV, .bytes = 140 }, 5);

  for (int i = 0; i < 25; i++)
    assert_int_equal (tutti_calls_get (calls, i / 5).recvs[i % 5].count, 7);
}

static void
sendrecv_goes_to_the_next_rank (G_GNUC_UNUSED void **state)
{
  const TuttiRequest request = { .op = TUTTI_SENDRECV, .bytes = 40 };
  g_autoptr (TuttiCalls) five = calls_of (request, 5);
  g_autoptr (TuttiCalls) one = calls_of (request, 1);
  const TuttiCall last = tutti_calls_get (five, 4);

  assert_int_equal (last.n_sends, 1);
  assert_int_equal (last.sends[0].peer, 0);
  assert_int_equal (last.recvs[0].peer, 3);
  assert_int_equal (last.recvs[0].count, 10);
  assert_int_equal (tutti_calls_get (one, 0).sends[0].peer, 0);
}

static void
counts_give_the_blocks (G_GNUC_UNUSED void **state)
{
  uint64_t values[] = { 1, 2, 30, 4 };
  const TuttiCounts matrix = { 2, 2, values }, column = { 4, 1, values };
  g_autoptr (TuttiCalls) batch =
      calls_of ((TuttiRequest){ .op = TUTTI_SENDRECV, .counts = &matrix }, 2);
  g_autoptr (TuttiCalls) gather =
      calls_of ((TuttiRequest){ .op = TUTTI_ALLGATHERV, .counts = &column }, 4);

  assert_int_equal (tutti_calls_get (batch, 0).sends[1].count, 2);
  assert_int_equal (tutti_calls_get (batch, 0).recvs[1].count, 30);
  assert_int_equal (tutti_calls_bytes (batch), 4 * 34);
  assert_int_equal (tutti_calls_get (gather, 0).recvs[3].offset, 33);
  assert_int_equal (tutti_calls_bytes (gather), 4 * 37);
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLGATHERV, .counts = &matrix }, 4,
                  "one row or column of 4");
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLTOALLV, .counts = &column }, 2, "2 rows of 2");
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLREDUCE, .counts = &column }, 4, "takes no counts");
  values[3] = TUTTI_MAX_BYTES / 4;
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLGATHERV, .counts = &column }, 4, "1 PiB");
}

static void
impossible_requests_are_refused (G_GNUC_UNUSED void **state)
{
  assert_refused ((TuttiRequest){ .op = TUTTI_REDUCE, .root = 4 }, 4, "root 4");
  assert_refused ((TuttiRequest){ .bytes = TUTTI_MAX_BYTES + 1 }, 4, "1 PiB");
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLTOALLV, .bytes = TUTTI_MAX_BYTES }, 4, "1 PiB");
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLTOALLV }, 4097, "4096 ranks");
  assert_refused ((TuttiRequest){ .op = TUTTI_ALLGATHERV, .skew = NAN }, 4, "skew");
  assert_refused ((TuttiRequest){ .op = TUTTI_SENDRECV, .in_place = TRUE }, 4, "no in-place");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (sizes_round_down_to_elements_and_blocks),
    cmocka_unit_test (skewed_blocks_follow_zipf),
    cmocka_unit_test (skewed_blocks_add_up_exactly),
    cmocka_unit_test (senders_favour_the_same_receivers),
    cmocka_unit_test (no_skew_is_even),
    cmocka_unit_test (sendrecv_goes_to_the_next_rank),
    cmocka_unit_test (counts_give_the_blocks),
    cmocka_unit_test (impossible_requests_are_refused),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
