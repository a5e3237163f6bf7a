/* The check must itself be checked: it has to see every kind of damage. */
#include "exec/bench/checked.h"
#include "exec/bench/pattern.h"
#include "exec/kernels/kernels.h"
#include "tests/testing.h"

#define COUNT 600

/* Reduces the inputs last first, with the rank @odd taken @times times. Returns: whether that
 * gives the expected result. */
static gboolean
matches (const TuttiCall *call, int odd, int times)
{
  uint64_t input[COUNT], result[COUNT], expected[COUNT];
  const void *sources[] = { input, result };
  int n_sources = 1;

  for (int rank = call->n_ranks - 1; rank >= 0; rank--) {
    tutti_pattern_write (call, 1, rank, 0, COUNT, input);
    for (int i = 0; i < (rank == odd ? times : 1); i++, n_sources = 2)
      tutti_reduce_part (call->dtype, call->redop, result, sources, n_sources, COUNT, 0);
  }
  if (call->redop == TUTTI_AVG)
    tutti_divide (call->dtype, result, result, COUNT, call->n_ranks);
  tutti_pattern_write (call, 1, TUTTI_REDUCED, 0, COUNT, expected);
  return memcmp (result, expected, COUNT * tutti_dtype_size (call->dtype)) == 0;
}

static void
test_patterns_are_exact_and_show_each_contribution (void **state G_GNUC_UNUSED)
{
  static const int sizes[] = { 2, 7, 100 };
  TuttiCall call = { .op = TUTTI_ALLREDUCE };

  for (size_t i = 0; i < G_N_ELEMENTS (sizes); i++)
    for (call.dtype = 0; call.dtype < TUTTI_N_DTYPES; call.dtype++)
      for (call.redop = 0; call.redop < TUTTI_N_REDOPS; call.redop++) {
        call.n_ranks = sizes[i];
        assert_true (matches (&call, 1, 1));
        assert_false (matches (&call, 1, 0));
        assert_true (call.redop == TUTTI_MIN || call.redop == TUTTI_MAX || !matches (&call, 1, 2));
      }
}

static void
test_narrow_types_stay_exact_on_many_ranks (void **state G_GNUC_UNUSED)
{
  TuttiCall call = { .op = TUTTI_ALLREDUCE, .n_ranks = 3000 };

  for (call.dtype = TUTTI_FP16; call.dtype <= TUTTI_BF16; call.dtype++)
    for (call.redop = TUTTI_SUM; call.redop <= TUTTI_PROD; call.redop++)
      assert_true (matches (&call, 0, 1));
}

static void
test_all_damage_is_counted (void **state G_GNUC_UNUSED)
{
  const TuttiRequest request = { .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .bytes = 400000 };
  g_autoptr (TuttiCalls) calls = tutti_calls_new (&request, 1, NULL);
  g_autoptr (TuttiCheckedBuffers) checked = tutti_checked_new (calls, 0, 64, TRUE, NULL);
  const TuttiBuffers *buffers = tutti_checked_get (checked);
  int32_t *input = (int32_t *) buffers->input, *output = buffers->output;
  int32_t *scratch = buffers->scratch;
  int32_t *const victims[] = { &input[-1],      &input[99999], &input[100000],
                               &output[-1],     &output[0],    &output[99999],
                               &output[100000], &scratch[-1],  &scratch[16] };

  tutti_checked_arm (checked, 1);
  assert_int_equal (tutti_checked_wrong (checked), 100000);
  memcpy (output, input + 1, 399996);
  assert_int_equal (tutti_checked_wrong (checked), 100000);
  memcpy (output, input, 400000);
  scratch[15] = 0;
  for (size_t i = 0; i < G_N_ELEMENTS (victims); i++) {
    assert_int_equal (tutti_checked_wrong (checked), i);
    *victims[i] ^= 1;
  }
  assert_int_equal (tutti_checked_wrong (checked), G_N_ELEMENTS (victims));
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_patterns_are_exact_and_show_each_contribution),
    cmocka_unit_test (test_narrow_types_stay_exact_on_many_ranks),
    cmocka_unit_test (test_all_damage_is_counted),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
