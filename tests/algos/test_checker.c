/* Small schedules, right and broken, written out as text. */
#include "algos/checker/checker.h"
#include "algos/schedule/builder.h"
#include "tests/testing.h"

#include <stdlib.h>

enum { MAX_RANKS = 3, SCRATCH = 16 };

typedef struct {
  TuttiSchedule *schedules[MAX_RANKS];
  int n_ranks;
} Team;

/* Such as "i0:4", or "s0:2+s6:8". */
static TuttiRange
parse_range (TuttiBuilder *builder, const char *text)
{
  for (char *end;; text = end + 1) {
    const TuttiBuffer buffer = text[0] == 'i'   ? TUTTI_INPUT
                               : text[0] == 'o' ? TUTTI_OUTPUT
                                                : TUTTI_SCRATCH;
    const uint64_t start = strtoull (text + 1, &end, 10), stop = strtoull (end + 1, &end, 10);
    tutti_builder_add_piece (builder, (TuttiPiece){ buffer, start, stop - start });
    if (*end != '+')
      return tutti_builder_take_range (builder);
  }
}

/* A verb, then a peer if it is a transfer, then the target and the sources. */
static void
write_statement (TuttiBuilder *builder, char **words)
{
  TuttiPeer peer = { 0 };
  TuttiRange ranges[4] = { 0 };
  int n_ranges = 0;

  for (char **word = words + 1; *word != NULL; word++)
    if (g_ascii_isdigit (**word))
      peer.rank = **word - '0';
    else
      ranges[n_ranges++] = parse_range (builder, *word);

  if (g_str_equal (words[0], "send"))
    tutti_builder_send (builder, peer, ranges[0]);
  else if (g_str_equal (words[0], "recv"))
    tutti_builder_recv (builder, peer, ranges[0]);
  else if (g_str_equal (words[0], "add"))
    tutti_builder_recv_reduce (builder, peer, ranges[0], ranges[1]);
  else if (g_str_equal (words[0], "set"))
    tutti_builder_reduce (builder, ranges[0], ranges + 1, n_ranges - 1);
  else if (g_str_equal (words[0], "divide"))
    tutti_builder_average (builder, ranges[0]);
  else if (g_str_equal (words[0], "fence"))
    tutti_builder_fence (builder);
  else
    tutti_builder_signal (builder, g_str_equal (words[0], "tell") ? TUTTI_OP_SEND : TUTTI_OP_RECV,
                          peer);
}

static void
write_program (TuttiBuilder *builder, uint64_t loop G_GNUC_UNUSED, void *program)
{
  g_auto (GStrv) statements = g_strsplit (program, ",", -1);

  for (char **statement = statements; *statement != NULL; statement++) {
    g_auto (GStrv) words = g_strsplit (g_strstrip (*statement), " ", -1);
    if (words[0] != NULL)
      write_statement (builder, words);
  }
}

/* @programs are the ranks', between bars. @blocks, unless NULL, holds each rank's. */
static Team
team_with_blocks (TuttiCall call, const TuttiCall *blocks, const char *programs)
{
  g_auto (GStrv) parts = g_strsplit (programs, "|", -1);
  Team team = { .n_ranks = (int) g_strv_length (parts) };

  for (int rank = 0; rank < team.n_ranks; rank++) {
    TuttiCall own = blocks != NULL ? blocks[rank] : call;
    own.op = call.op;
    own.in_place = call.in_place;
    own.rank = rank;
    own.n_ranks = team.n_ranks;
    team.schedules[rank] =
        tutti_schedule_new (&own, &(TuttiWriter){ 1, 1, SCRATCH, write_program,
                                                  g_strdup (parts[rank]), .free_state = g_free });
  }
  return team;
}

static Team
team_of (TuttiCall call, const char *programs)
{
  return team_with_blocks (call, NULL, programs);
}

static TuttiOp *
op_of (Team team, int rank, TuttiOpId id)
{
  return &tutti_schedule_loop (team.schedules[rank], 0, NULL)->ops[id - 1];
}

/* Frees @team. @fault is part of the expected message, or NULL. Returns: the guarantees. */
static unsigned
expect_with (Team team, unsigned required, const char *fault)
{
  g_autoptr (GError) error = NULL;
  TuttiProof proof = { 0 };
  const gboolean right = tutti_prove (team.schedules, team.n_ranks, required, &proof, &error);

  for (int rank = 0; rank < team.n_ranks; rank++)
    tutti_schedule_free (team.schedules[rank]);
  if (fault == NULL)
    assert_no_error (error);
  else
    assert_error_says (error, fault);
  assert_int_equal (right, fault == NULL);
  return proof.guarantees;
}

static void
expect (Team team, const char *fault)
{
  expect_with (team, TUTTI_SAME_BITS, fault);
}

#define CALL(operator, ...) ((TuttiCall){ .op = TUTTI_##operator, .count = 4, __VA_ARGS__ })
#define TWO_SENDERS "| send 0 i0:4 | send 0 i0:4"
#define RIGHT_REDUCE "add 1 o0:4 i0:4, add 2 o0:4 o0:4" TWO_SENDERS

static void
test_contributions (void **state G_GNUC_UNUSED)
{
  expect (team_of (CALL (REDUCE), RIGHT_REDUCE), NULL);
  expect (team_of (CALL (REDUCE, .in_place = TRUE), RIGHT_REDUCE), NULL);
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4, recv 2 s0:4" TWO_SENDERS),
          "rank 0: output[0] lacks the contribution of rank 2; last written by operation 1 "
          "(recv-reduce from rank 1 into output[0:4])");
  expect (
      team_of (CALL (REDUCE), "set o3:4 i3:4 i3:4, set o0:3 i0:3, add 1 o0:4 o0:4 | send 0 i0:4"),
      "rank 0: output[3] has the contribution of rank 0 twice; last written by operation 3");
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4 | send 0 i0:2+i3:4+i2:3"),
          "output[2] takes input[3] of rank 1 instead of its input[2]");
  expect (team_of (CALL (REDUCE), "add 1 o0:2 i0:2, add 1 o2:4 i0:2 | send 0 i0:2, send 0 i0:2"),
          "output[2] takes input[0] of rank 0 instead of its input[2]");
  expect (team_of (CALL (REDUCE), "add 1 o0:3 i0:3 | send 0 i0:3"),
          "rank 0: output[3] gets no result; no operation writes it");
  expect (team_of (CALL (ALLREDUCE, .in_place = TRUE), "|"), "input[0] lacks the contribution");
}

static void
test_averages (void **state G_GNUC_UNUSED)
{
  const TuttiCall call = CALL (REDUCE, .redop = TUTTI_AVG);

  expect (team_of (call, "add 1 o0:4 i0:4, divide o0:4 | send 0 i0:4"), NULL);
  expect (team_of (call, "add 1 o0:4 i0:4, divide o0:3 | send 0 i0:4"),
          "output[3] is an average but is never divided");
  expect (team_of (call, "add 1 o0:4 i0:4, divide o0:4, divide o1:2 | send 0 i0:4"),
          "output[1] is divided twice");
  expect (team_of (call, "add 1 o0:4 i0:4, divide o0:4, add 2 o0:4 o0:4" TWO_SENDERS),
          "divided before its sum is complete");

  const Team team = team_of (CALL (REDUCE), "add 1 s0:4 i0:4, set o0:4 s0:4 | send 0 i0:4");
  op_of (team, 0, 2)->kind = TUTTI_OP_DIVIDE;
  expect (team, "divided but is no average");
}

static void
test_guarantees (void **state G_GNUC_UNUSED)
{
  const char *own_first = "send 1 i0:4, add 1 o0:4 i0:4 | send 0 i0:4, add 0 o0:4 i0:4";
  const char *ordered =
      "send 1 i0:4, add 1 o0:4 i0:4 | send 0 i0:4, recv 0 s0:4, set o0:4 s0:4 i0:4";

  expect (team_of (CALL (ALLREDUCE), own_first),
          "rank 1: output[0] is reduced in another order than on rank 0");
  assert_int_equal (expect_with (team_of (CALL (ALLREDUCE), own_first), 0, NULL), 0);
  assert_int_equal (expect_with (team_of (CALL (ALLREDUCE), ordered), 0, NULL),
                    TUTTI_SAME_BITS | TUTTI_RANK_ORDER);
  expect_with (team_of (CALL (REDUCE), RIGHT_REDUCE), TUTTI_RANK_ORDER, NULL);
  expect_with (team_of (CALL (REDUCE), "add 2 o0:4 i0:4, add 1 o0:4 o0:4" TWO_SENDERS),
               TUTTI_RANK_ORDER, "output[0] is not reduced in rank order");
  expect_with (
      team_of (CALL (REDUCE), "add 1 o0:4 i0:4 | add 2 s0:4 i0:4, send 0 s0:4 | send 1 i0:4"),
      TUTTI_RANK_ORDER, "not reduced in rank order");
  expect_with (team_of (CALL (REDUCE), "recv 1 s0:4, recv 2 s4:8, set o0:2 i0:2 s0:2 s4:6, "
                                       "set o2:4 i2:4 s2:4, set o2:4 o2:4 s6:8" TWO_SENDERS),
               TUTTI_RANK_ORDER, "output[2] is rounded at other places");
}

static void
test_regular_operators (void **state G_GNUC_UNUSED)
{
  const struct {
    TuttiOperator op;
    const char *right, *wrong, *fault;
  } cases[] = {
    { TUTTI_BROADCAST, "recv 1 o0:4 | send 0 i0:4, set o0:4 i0:4",
      "recv 1 o2:4+o0:2 | send 0 i0:4, set o0:4 i0:4",
      "rank 0: output[0] should be input[0] of rank 1, but is input[2] of rank 1" },
    { TUTTI_SCATTER, "recv 1 o0:4 | send 0 i0:4, set o0:4 i4:8",
      "recv 1 o0:4 | send 0 i4:8, set o0:4 i4:8", "should be input[0] of rank 1, but is input[4]" },
    { TUTTI_ALLGATHER,
      "send 1 i0:4, recv 1 o4:8, set o0:4 i0:4 | send 0 i0:4, recv 0 o0:4, set o4:8 i0:4",
      "send 1 i0:4, add 1 o4:8 i0:4, set o0:4 i0:4 | send 0 i0:4, recv 0 o0:4, set o4:8 i0:4",
      "[4] should be input[0] of rank 1, but is computed from" },
    { TUTTI_REDUCESCATTER, "send 1 i4:8, add 1 o0:4 i0:4 | send 0 i0:4, add 0 o0:4 i4:8",
      "send 1 i4:8, add 1 o0:4 i0:4 | send 0 i0:4, add 0 o0:4 i0:4",
      "takes input[0] of rank 1 instead of its input[4]" },
    { TUTTI_ALLTOALL,
      "send 1 i4:8, recv 1 s0:4, set o0:8 i0:4+s0:4 | send 0 i0:4, recv 0 s0:4, set o0:8 s0:4+i4:8",
      "send 1 i0:4, recv 1 s0:4, set o0:8 i0:4+s0:4 | send 0 i0:4, recv 0 s0:4, set o0:8 s0:4+i4:8",
      "[0] should be input[4] of rank 0, but is input[0] of rank 0" },
  };

  for (size_t i = 0; i < 2 * G_N_ELEMENTS (cases); i++) {
    const TuttiCall call = { .op = cases[i / 2].op, .count = 4, .root = 1, .in_place = i % 2 };
    expect (team_of (call, cases[i / 2].right), NULL);
    expect (team_of (call, cases[i / 2].wrong), cases[i / 2].fault);
  }
}

static void
test_listed_blocks (void **state G_GNUC_UNUSED)
{
  const TuttiBlock here[] = { { 0, 5, 1 }, { 1, 0, 3 } }, there[] = { { 0, 0, 1 }, { 1, 2, 3 } };
  const TuttiCall gather[] = { { .recvs = here, .n_recvs = 2 }, { .recvs = there, .n_recvs = 2 } };
  const TuttiCall scatter[] = { { .sends = here, .n_sends = 2 }, { .sends = there, .n_sends = 2 } };

  for (int in_place = 0; in_place < 2; in_place++) {
    expect (team_with_blocks (CALL (ALLGATHERV, .in_place = in_place), gather,
                              "send 1 i0:1, recv 1 o0:3, set o5:6 i0:1 |"
                              "send 0 i0:3, recv 0 o0:1, set o2:5 i0:3"),
            NULL);
    expect (team_with_blocks (CALL (REDUCESCATTERV, .in_place = in_place), scatter,
                              "send 1 i0:3, add 1 o0:1 i5:6 | send 0 i0:1, add 0 o0:3 i2:5"),
            NULL);
  }
  expect (team_with_blocks (CALL (ALLGATHERV), gather, "set o2:4 i0:1+i0:1 |"),
          "writes output[3], which the call must leave as it is");

  const TuttiBlock from_0[] = { { 0, 9, 0 }, { 1, 1, 1 } }, into_0[] = { { 0, 0, 0 }, { 1, 4, 1 } };
  const TuttiCall exchange[] = { { .sends = from_0, .recvs = into_0, .n_sends = 2, .n_recvs = 2 },
                                 { .sends = there, .recvs = here, .n_sends = 2, .n_recvs = 2 } };
  expect (team_with_blocks (CALL (ALLTOALLV), exchange,
                            "send 1 i1:2, recv 1 o4:5 | send 0 i0:1, recv 0 o5:6, set o0:3 i2:5"),
          NULL);
  expect (team_with_blocks (CALL (ALLTOALLVC), exchange,
                            "send 1 i0:1, recv 1 o4:5 | send 0 i0:1, recv 0 o5:6, set o0:3 i2:5"),
          "rank 1: output[5] should be input[1] of rank 0");
}

static void
test_batches (void **state G_GNUC_UNUSED)
{
  const TuttiBlock sends[] = { { 1, 0, 0 }, { 1, 4, 2 }, { 1, 0, 2 } };
  const TuttiBlock recvs[] = { { 0, 0, 2 }, { 0, 7, 0 }, { 0, 3, 2 } };
  TuttiCall calls[] = { { .sends = sends, .n_sends = 3 }, { .recvs = recvs, .n_recvs = 3 } };

  expect (team_with_blocks (CALL (SENDRECV), calls, "send 1 i4:6+i0:2 | recv 0 o0:2+o3:5"), NULL);
  expect (team_with_blocks (CALL (SENDRECV), calls, "send 1 i0:2+i4:6 | recv 0 o0:2+o3:5"),
          "output[0] should be input[4] of rank 0");
  calls[1].n_recvs = 1;
  expect (team_with_blocks (CALL (SENDRECV), calls, "|"), "2 sends but 1 receives");
}

static void
test_barriers (void **state G_GNUC_UNUSED)
{
#define LEAVES "| tell 0, hear 0 | tell 0, hear 0"
  expect (team_of (CALL (BARRIER), "hear 1, hear 2, fence, tell 1, tell 2" LEAVES), NULL);
  expect (team_of (CALL (BARRIER), "hear 1, hear 2, tell 1, tell 2" LEAVES),
          "rank 1 may leave the barrier before rank 2 has entered it");
  expect (team_of (CALL (BARRIER), "hear 1 | tell 0"),
          "rank 1 may leave the barrier before rank 0");
}

static void
test_transfers (void **state G_GNUC_UNUSED)
{
  expect (team_of (CALL (ALLREDUCE, .in_place = TRUE),
                   "send 1 i0:4, add 1 o0:4 i0:4 | send 0 i0:4, add 0 o0:4 i0:4"),
          "deadlock: rank 0 waits for rank 1 in operation 1 (send input[0:4] to rank 1); "
          "rank 1 waits for rank 0 in operation 1 (send input[0:4] to rank 0)");
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4" TWO_SENDERS),
          "rank 2: operation 1 (send input[0:4] to rank 0) has no matching receive on rank 0");
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4 |"), "has no matching send on rank 1");
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4 | send 0 i0:3"),
          "moves 3 elements, but operation 1 (recv-reduce from rank 1 into output[0:4]) of rank 0");

  Team team = team_of (CALL (REDUCE), RIGHT_REDUCE);
  op_of (team, 2, 1)->lane = TUTTI_LANE_BRIDGE;
  expect (team, "takes another lane");
  team = team_of (CALL (REDUCE), RIGHT_REDUCE);
  op_of (team, 0, 2)->peer = 1;
  expect (team, "has the tag of an earlier transfer");
  team = team_of (CALL (REDUCE), RIGHT_REDUCE);
  op_of (team, 0, 2)->peer = 3;
  expect (team, "names a rank that is no peer");
}

static void
test_races (void **state G_GNUC_UNUSED)
{
  const char *const programs[] = { "set s0:4 i0:4, set o0:4 s0:4", "set o0:4 i0:4, set o3:4 i3:4",
                                   "set s0:1 o3:4, set o0:4 i0:4" };

  for (size_t i = 0; i < G_N_ELEMENTS (programs); i++) {
    const Team team = team_of (CALL (REDUCE), programs[i]);
    op_of (team, 0, 2)->n_needs = 0;
    expect (team, "races with operation 1");
  }

  /* A fence orders only what it needs. */
  const Team team = team_of (CALL (REDUCE), "set s0:2 i0:2, set s2:4 i2:4, fence, set o0:4 s0:4");
  op_of (team, 0, 3)->n_needs = 1;
  expect (team, "races with operation 2 (copy input[2:4] into scratch[2:4]) for scratch[2]");
}

static void
test_accesses (void **state G_GNUC_UNUSED)
{
  expect (
      team_of (CALL (REDUCE), "set s0:3 i0:3, set o0:4 s0:4"),
      "rank 0: operation 2 (copy scratch[0:4] into output[0:4]) reads scratch[3], which nothing");
  expect (team_of (CALL (REDUCE), "set o0:4 o0:4 i0:4"), "reads output[0], which nothing");
  expect (team_of (CALL (REDUCE), "add 1 o0:4 i0:4 | send 0 s0:4"), "rank 1: operation 1 (send");
  expect (team_of (CALL (REDUCE), "add 1 i0:4 i0:4, set o0:4 i0:4 | send 0 i0:4"),
          "writes input[0]");
  expect (team_of (CALL (REDUCE, .in_place = TRUE), "| set i0:1 i1:2"), "rank 1: operation 1");
  expect (team_of (CALL (REDUCESCATTER, .in_place = TRUE), "set i3:5 i0:2 |"), "writes input[4]");
  expect (team_of (CALL (REDUCE), "set s0:4 i0:4, set s1:5 s0:4"), "partly overlaps");
  expect (team_of (CALL (REDUCE), "set s0:2+s1:3 i0:4"), "partly overlaps");

  Team team = team_of (CALL (REDUCE), "set s0:1+s5:6+s10:11+s15:16 i0:4");
  ((TuttiRun *) op_of (team, 0, 1)->target.runs)->offset++;
  expect (team, "overruns the scratch, which has 16 elements");
  team = team_of (CALL (REDUCE), RIGHT_REDUCE);
  ((TuttiRun *) op_of (team, 0, 1)->target.runs)->length--;
  expect (team, "has a range of 3 elements instead of 4");
  team = team_of (CALL (REDUCE), RIGHT_REDUCE);
  *(TuttiOpId *) op_of (team, 0, 2)->needs = 2;
  expect (team, "needs operation 2, which is no earlier one");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_contributions), cmocka_unit_test (test_averages),
    cmocka_unit_test (test_guarantees),    cmocka_unit_test (test_regular_operators),
    cmocka_unit_test (test_listed_blocks), cmocka_unit_test (test_batches),
    cmocka_unit_test (test_barriers),      cmocka_unit_test (test_transfers),
    cmocka_unit_test (test_races),         cmocka_unit_test (test_accesses),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
