/* The checker on a ring allreduce of many ranks, loops and elements. */
#include "algos/schedule/builder.h"
#include "algos/schedule/cursor.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "tests/checked.h"
#include "tests/testing.h"

typedef struct {
  int n_ranks, window, n_slots;
  uint64_t n_loops, block;
  gboolean forgets_to_refill; /* its slot, from the second round of slots on */
} Ring;

static void
write_ring (TuttiBuilder *builder, uint64_t loop, void *state)
{
  const Ring *ring = state;
  const int p = ring->n_ranks, r = tutti_builder_call (builder)->rank;
  const TuttiPeer left = { .rank = tutti_mod (r - 1, p) }, right = { .rank = (r + 1) % p };
  const uint64_t length = p * ring->block, slot = loop % ring->n_slots * length;
  const TuttiRange work = tutti_builder_range (builder, TUTTI_SCRATCH, slot, length);

  if (!ring->forgets_to_refill || loop < (uint64_t) ring->n_slots)
    tutti_builder_copy (builder, work,
                        tutti_builder_range (builder, TUTTI_INPUT, loop * length, length));
  for (int step = 0; step < 2 * (p - 1); step++) {
    const TuttiRange out = tutti_builder_range (
        builder, TUTTI_SCRATCH, slot + tutti_mod (r - step, p) * ring->block, ring->block);
    const TuttiRange in = tutti_builder_range (
        builder, TUTTI_SCRATCH, slot + tutti_mod (r - step - 1, p) * ring->block, ring->block);
    tutti_builder_send (builder, right, out);
    if (step > 0)
      tutti_builder_after (builder, tutti_builder_mark (builder) - 2);
    if (step < p - 1)
      tutti_builder_recv_reduce (builder, left, in, in);
    else
      tutti_builder_recv (builder, left, in);
  }
  tutti_builder_copy (builder, tutti_builder_range (builder, TUTTI_OUTPUT, loop * length, length),
                      work);
}

static GPtrArray *
schedules_of (Ring *ring)
{
  GPtrArray *schedules = g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  const uint64_t length = ring->n_ranks * ring->block;
  const TuttiWriter writer = { ring->n_loops, ring->window, ring->n_slots * length, write_ring,
                               .state = ring };

  for (int rank = 0; rank < ring->n_ranks; rank++) {
    const TuttiCall call = { .rank = rank,
                             .n_ranks = ring->n_ranks,
                             .count = ring->n_loops * length };
    g_ptr_array_add (schedules, tutti_schedule_new (&call, &writer));
  }
  return schedules;
}

static GError *
check (const GPtrArray *schedules, uint64_t *hash)
{
  GError *error = NULL;

  check_schedules ((TuttiSchedule **) schedules->pdata, (int) schedules->len, hash, &error);
  return error;
}

static void
test_right_rings (void **state G_GNUC_UNUSED)
{
  for (int p = 1; p <= 33; p++) {
    Ring ring = { p, 1 + p % 4, 1 + p % 3, 5, (uint64_t) 1 << p, FALSE };
    g_autoptr (GPtrArray) schedules = schedules_of (&ring);
    g_autoptr (GError) error = check (schedules, NULL);
    assert_no_error (error);
  }
}

static void
test_hash_is_the_cursors (void **state G_GNUC_UNUSED)
{
  Ring ring = { 3, 2, 2, 5, 7, FALSE };
  g_autoptr (GPtrArray) schedules = schedules_of (&ring);
  uint64_t hash = 0, expected = 0;

  assert_null (check (schedules, &hash));
  for (guint rank = 0; rank < schedules->len; rank++) {
    g_autoptr (TuttiCursor) cursor = tutti_cursor_new (schedules->pdata[rank]);
    for (const TuttiOp *op; (op = tutti_cursor_next (cursor)) != NULL;)
      tutti_cursor_complete (cursor, op);
    expected += tutti_cursor_hash (cursor);
  }
  assert_int_equal (hash, expected);
}

static void
test_stale_scratch (void **state G_GNUC_UNUSED)
{
  Ring ring = { 3, 2, 2, 4, 10, TRUE };
  g_autoptr (GPtrArray) schedules = schedules_of (&ring);
  g_autoptr (GError) error = check (schedules, NULL);

  assert_error_says (error, "rank 0: output[60] takes input[0] of rank 2 instead of its input[60]; "
                            "last written by operation 29");
}

enum { N_LOOPS = 4, LOOP_OPS = 10 };

/* Whether @later still waits for @earlier, by the definition and with no shortcut. */
static gboolean
waits_for (TuttiOp *const *ops, int window, TuttiOpId later, TuttiOpId earlier)
{
  gboolean awaited[N_LOOPS * LOOP_OPS + 1] = { FALSE };

  awaited[later] = TRUE;
  for (TuttiOpId id = later; id > earlier; id--)
    for (uint32_t i = 0; awaited[id] && i < ops[id]->n_needs; i++)
      awaited[ops[id]->needs[i]] = TRUE;
  return awaited[earlier] || (earlier - 1) / LOOP_OPS + window <= (later - 1) / LOOP_OPS;
}

/* Returns: a bit for each element of the scratch in @range, which is one piece. */
static uint64_t
scratch_bits (TuttiRange range)
{
  if (range.count == 0 || range.runs->buffer != TUTTI_SCRATCH)
    return 0;
  return (((uint64_t) 1 << range.count) - 1) << range.runs->offset;
}

static gboolean
overwrites (const TuttiOp *writer, const TuttiOp *other)
{
  const uint64_t read = other->n_sources > 0 ? scratch_bits (other->sources[0]) : 0;
  return (scratch_bits (writer->target) & (read | scratch_bits (other->target))) != 0;
}

static gboolean
has_race (TuttiOp *const *ops, int window)
{
  for (int a = 1; a <= N_LOOPS * LOOP_OPS; a++)
    for (int b = 1; b < a; b++)
      if ((overwrites (ops[a], ops[b]) || overwrites (ops[b], ops[a])) &&
          !waits_for (ops, window, a, b))
        return TRUE;
  return FALSE;
}

static void
test_each_dropped_need (void **state G_GNUC_UNUSED)
{
  Ring ring = { 3, 3, 2, N_LOOPS, 10, FALSE };
  g_autoptr (GPtrArray) schedules = schedules_of (&ring);
  TuttiOp *ops[N_LOOPS * LOOP_OPS + 1];
  int n_races = 0, n_harmless = 0;

  tutti_schedule_keep (schedules->pdata[1], UINT64_MAX);
  for (int i = 0; i < N_LOOPS * LOOP_OPS; i++)
    ops[i + 1] = &tutti_schedule_loop (schedules->pdata[1], i / LOOP_OPS, NULL)->ops[i % LOOP_OPS];
  for (TuttiOpId id = 1; id < G_N_ELEMENTS (ops); id++) {
    const TuttiOp whole = *ops[id];
    for (uint32_t dropped = 0; dropped < whole.n_needs; dropped++) {
      g_autofree TuttiOpId *needs = g_memdup2 (whole.needs, whole.n_needs * sizeof *needs);
      needs[dropped] = needs[whole.n_needs - 1];
      ops[id]->needs = needs;
      ops[id]->n_needs = whole.n_needs - 1;

      g_autoptr (GError) error = check (schedules, NULL);
      if (!has_race (ops, ring.window)) {
        assert_no_error (error);
        n_harmless++;
      } else {
        assert_error_says (error, "races with");
        n_races++;
      }
      *ops[id] = whole;
    }
  }
  assert_true (n_races > 10 && n_harmless > 10);
}

static void
test_limits (void **state G_GNUC_UNUSED)
{
  Ring rings[] = { { 4, 1, 1, (uint64_t) 1 << 40, 1, FALSE }, { 1800, 1, 1, 1, 1, FALSE } };

  for (size_t i = 0; i < G_N_ELEMENTS (rings); i++) {
    g_autoptr (GPtrArray) schedules = schedules_of (&rings[i]);
    g_autoptr (GError) error = check (schedules, NULL);
    assert_error_says (error, "too large to check");
    assert_true (g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_INPUT));
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_right_rings),   cmocka_unit_test (test_hash_is_the_cursors),
    cmocka_unit_test (test_stale_scratch), cmocka_unit_test (test_each_dropped_need),
    cmocka_unit_test (test_limits),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
