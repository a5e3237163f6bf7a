#include "base/core/intervals.h"
#include "tests/testing.h"

enum { N_POSITIONS = 200, N_CHANGES = 3000 };

static void
random_changes_agree_with_an_array (G_GNUC_UNUSED void **state)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  TuttiIntervals intervals = { 0 };
  uint64_t values[N_POSITIONS] = { 0 }, stretch_end;

  for (int change = 1; change <= N_CHANGES; change++) {
    const int start = g_rand_int_range (random, 0, N_POSITIONS - 8);
    const int end = start + g_rand_int_range (random, 0, 8);
    const uint64_t value = g_rand_int_range (random, 0, 4);
    const gboolean adds = g_rand_boolean (random), prunes = change % 500 == 0;
    size_t first = 0, last = 0;

    if (adds)
      tutti_intervals_isolate (&intervals, start, end, &first, &last);
    else
      tutti_intervals_set (&intervals, start, end, value);
    for (size_t i = first; i < last; i++)
      intervals.stretches[i].value += value;
    for (int i = start; i < end; i++)
      values[i] = adds ? values[i] + value : value;
    if (prunes)
      tutti_intervals_prune (&intervals, 3);
    for (int i = 0; i < N_POSITIONS; i++) {
      if (prunes && values[i] < 3)
        values[i] = 0;
      assert_int_equal (tutti_intervals_get (&intervals, i, &stretch_end), values[i]);
      assert_true (stretch_end > (uint64_t) i);
    }
  }
  tutti_intervals_clear (&intervals);
}

int
main (void)
{
  const struct CMUnitTest tests[] = { cmocka_unit_test (random_changes_agree_with_an_array) };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
