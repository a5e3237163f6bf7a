/* The kernel against the host's, on lists of local operations that no algorithm would write. */
#include "exec/engine/operands.h"
#include "exec/gpu/rounds/chains.h"
#include "exec/gpu/workspace.h"
#include "tests/gpu/support.h"
#include "tests/testing.h"

enum { N_RANKS = 7 };

typedef struct {
  TuttiCall call;
  uint64_t length; /* of the one buffer, in elements */
  GArray *ops;
  GPtrArray *owned;
  TuttiKernelArguments arguments;
  int n_launches;
} Program;

static TuttiWorkspace *workspace;

static Program
program_new (TuttiDtype dtype, TuttiRedop redop, uint64_t length)
{
  return (Program){ { .dtype = dtype, .redop = redop, .n_ranks = N_RANKS },
                    length,
                    g_array_new (FALSE, FALSE, sizeof (TuttiOp)),
                    .owned = g_ptr_array_new_with_free_func (g_free) };
}

/* @starts are those of the sources, and then the target's. */
static void
add_op (Program *program, TuttiOpKind kind, uint64_t count, const uint64_t *starts, int n_sources)
{
  TuttiRun *runs = g_new (TuttiRun, n_sources + 1);
  TuttiRange *ranges = g_new (TuttiRange, n_sources + 1);

  for (int i = 0; i <= n_sources; i++) {
    runs[i] = (TuttiRun){ starts[i], count, count, 1, TUTTI_OUTPUT };
    ranges[i] = (TuttiRange){ &runs[i], 1, count };
  }
  const TuttiOp op = { .kind = kind,
                       .n_sources = n_sources,
                       .count = count,
                       .target = ranges[n_sources],
                       .sources = ranges };
  g_array_append_val (program->ops, op);
  g_ptr_array_add (program->owned, runs);
  g_ptr_array_add (program->owned, ranges);
}

/* With few blocks, so that each takes several tiles. */
static void
launch (const TuttiKernelWord *words, int n_words, uint64_t n_tiles, void *data)
{
  Program *program = data;
  TuttiKernelTable table = { { 0 } };
  GError *error = NULL;

  assert_in_range (n_words, 3, TUTTI_KERNEL_WORDS);
  memcpy (table.words, words, n_words * sizeof *words);
  program->arguments.n_words = n_words;
  program->n_launches++;
  tutti_workspace_launch (workspace, program->call.dtype, MIN (n_tiles, 3), &program->arguments,
                          table.words, NULL, &error);
  assert_no_error (error);
}

/* Frees @program. Returns: the launches that it took. */
static int
check (Program *program, uint64_t seed)
{
  static const int reductions[] = { TUTTI_BY_SUM, TUTTI_BY_PROD, TUTTI_BY_MIN, TUTTI_BY_MAX,
                                    TUTTI_BY_SUM };
  const size_t size = tutti_dtype_size (program->call.dtype), bytes = program->length * size;
  g_autofree char *expected = g_malloc (bytes), *got = g_malloc (bytes);
  const TuttiOperands operands = { { NULL, expected }, &program->call, g_bit_storage (size) - 1 };
  const TuttiOp *ops = (const TuttiOp *) program->ops->data;
  char *device = gpu_allocate (bytes);

  fill_randomly (expected, program->length, program->call.dtype, seed);
  /* Among hundreds of sources there would always be a NaN. */
  for (size_t i = size - 1; i < bytes && ops[0].n_sources > 100; i += size)
    expected[i] &= (char) 0xbf;
  gpu_upload (device, expected, bytes);
  for (guint i = 0; i < program->ops->len; i++)
    tutti_operands_apply (&operands, &(TuttiCompute){ .op = &ops[i] }, 0, ops[i].count * size,
                          NULL);
  program->arguments =
      (TuttiKernelArguments){ { NULL, device }, reductions[program->call.redop], N_RANKS, 0 };
  tutti_workspace_get_buffers (workspace, program->arguments.buffers);
  tutti_chains_write (ops, program->ops->len, size, launch, program);
  gpu_download (got, device, bytes);
  if (memcmp (got, expected, bytes) != 0)
    fail_msg ("%s of %s differs with the seed %d", tutti_redop_names[program->call.redop],
              tutti_dtype_names[program->call.dtype], (int) seed);
  gpu_free (device);
  g_array_unref (program->ops);
  g_ptr_array_unref (program->owned);
  return program->n_launches;
}

static void
add_random_op (Program *program, GRand *random, int granule)
{
  const int n_granules = (int) program->length / granule;
  const int count = g_rand_int_range (random, 1, n_granules / 4),
            n_sources = g_rand_int_range (random, 1, 5);
  const int target = g_rand_int_range (random, 0, n_granules - count + 1);
  uint64_t starts[5];

  for (int i = 0; i < n_sources; i++) {
    const int start = g_rand_int_range (random, 0, n_granules - count + 1);
    starts[i] = (uint64_t) granule * (ABS (start - target) < count ? target : start);
  }
  starts[n_sources] = (uint64_t) granule * target;
  add_op (program,
          n_sources > 1             ? TUTTI_OP_REDUCE
          : g_rand_boolean (random) ? TUTTI_OP_COPY
                                    : TUTTI_OP_DIVIDE,
          (uint64_t) granule * count, starts, n_sources);
}

static void
overlapping_operations_happen_as_if_in_order (void **state G_GNUC_UNUSED)
{
  for (int seed = 0; seed < TUTTI_N_DTYPES * TUTTI_N_REDOPS * 4; seed++) {
    g_autoptr (GRand) random = g_rand_new_with_seed (seed);
    const int granule = (int[]){ 1, 16, 1000, 1024 }[seed / (TUTTI_N_DTYPES * TUTTI_N_REDOPS)];
    Program program =
        program_new (seed % TUTTI_N_DTYPES, seed % TUTTI_N_REDOPS, granule < 1000 ? 6000 : 40960);

    for (int n = g_rand_int_range (random, 1, 12); n > 0; n--)
      add_random_op (&program, random, granule);
    check (&program, seed);
  }
}

static void
every_start_and_length_around_a_vector_or_a_tile_is_right (void **state G_GNUC_UNUSED)
{
  for (int size_index = 0; size_index < 4; size_index++) {
    const TuttiDtype dtype =
        (TuttiDtype[]){ TUTTI_INT8, TUTTI_FP16, TUTTI_FP32, TUTTI_FP64 }[size_index];
    const uint64_t width = 16 >> size_index, tile = TUTTI_TILE_BYTES >> size_index;
    for (uint64_t start = 0; start < width; start++) {
      Program program = program_new (dtype, TUTTI_SUM, 64 * tile);
      const uint64_t counts[] = { 1,        width - 1, width,    2 * width + 1,
                                  tile - 1, tile,      tile + 1, tile + width };
      for (uint64_t i = 0, at = start; i < G_N_ELEMENTS (counts); i++, at += 6 * tile)
        add_op (&program, TUTTI_OP_REDUCE, counts[i],
                (uint64_t[]){ at, at + 2 * tile, at + 4 * tile }, 2);
      assert_int_equal (check (&program, start), 1);
    }
  }
}

/* As in a round: add what has arrived, average it all, and pack a part of that. */
static void
dependent_operations_share_a_launch (void **state G_GNUC_UNUSED)
{
  Program program = program_new (TUTTI_BF16, TUTTI_AVG, 100000);

  add_op (&program, TUTTI_OP_REDUCE, 10000, (uint64_t[]){ 0, 50000, 0 }, 2);
  add_op (&program, TUTTI_OP_REDUCE, 10000, (uint64_t[]){ 10000, 60000, 10000 }, 2);
  add_op (&program, TUTTI_OP_DIVIDE, 20000, (uint64_t[]){ 0, 0 }, 1);
  add_op (&program, TUTTI_OP_COPY, 9001, (uint64_t[]){ 5003, 80000 }, 1);
  assert_int_equal (check (&program, 1), 1);
}

/* A copy takes three words, so a launch holds 157 of them. */
static void
a_long_list_takes_further_launches (void **state G_GNUC_UNUSED)
{
  Program apart = program_new (TUTTI_INT32, TUTTI_SUM, 8000),
          chained = program_new (TUTTI_FP32, TUTTI_SUM, 8000);

  for (uint64_t i = 0; i < 400; i++) {
    add_op (&apart, TUTTI_OP_COPY, 9, (uint64_t[]){ 10 * i, 4000 + 10 * i }, 1);
    add_op (&chained, TUTTI_OP_REDUCE, 10, (uint64_t[]){ 0, 10 + 10 * i, 0 }, 2);
  }
  assert_int_equal (check (&apart, 1), 3);
  assert_int_equal (check (&chained, 1), 3);
}

/* The target is the last source, so no partial sum may be put there. */
static void
more_sources_than_fit_a_launch_are_rounded_once (void **state G_GNUC_UNUSED)
{
  static const int sizes[] = { TUTTI_KERNEL_WORDS - 2, TUTTI_KERNEL_WORDS - 1, 1000 };

  for (int seed = 0; seed <= TUTTI_N_DTYPES * 3; seed++) {
    const gboolean is_long = seed == TUTTI_N_DTYPES * 3;
    const int n_sources = is_long ? sizes[1] : sizes[seed / TUTTI_N_DTYPES];
    const uint64_t count = is_long ? TUTTI_SPILL_BYTES / 4 + 100 : 1100;
    Program program =
        program_new (is_long ? TUTTI_INT8 : seed % TUTTI_N_DTYPES, TUTTI_SUM, 8 * 1000 + 2 * count);
    uint64_t starts[1001];

    for (int i = 0; i <= n_sources; i++)
      starts[i] = i < n_sources - 1 ? 8 * (uint64_t) i : program.length - count;
    add_op (&program, TUTTI_OP_REDUCE, count, starts, n_sources);
    assert_int_equal (check (&program, seed), is_long ? 4 : 1 + seed / TUTTI_N_DTYPES);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (overlapping_operations_happen_as_if_in_order),
    cmocka_unit_test (every_start_and_length_around_a_vector_or_a_tile_is_right),
    cmocka_unit_test (dependent_operations_share_a_launch),
    cmocka_unit_test (a_long_list_takes_further_launches),
    cmocka_unit_test (more_sources_than_fit_a_launch_are_rounded_once),
  };
  GError *error = NULL;

  gpu_use (0);
  workspace = tutti_workspace_new (0, 0, &error);
  g_assert_no_error (error);

  const int n_failed = cmocka_run_group_tests (tests, NULL, NULL);
  tutti_workspace_free (workspace, 10);
  return n_failed;
}
