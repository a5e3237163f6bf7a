#include "exec/probe/caches.h"
#include "tests/testing.h"

#define MIB 0x1p20

/* Picoseconds a byte from 0.5 MiB to 128 MiB. */
static int
fit (const double *picoseconds, TuttiHostCache *caches)
{
  TuttiCacheSample samples[9];

  for (int i = 0; i < 9; i++)
    samples[i] = (TuttiCacheSample){ ldexp (MIB / 2, i), picoseconds[i] * 1e-12 };
  return tutti_caches_fit (samples, 9, caches);
}

static void
two_steps_are_two_caches (G_GNUC_UNUSED void **state)
{
  TuttiHostCache caches[2];

  assert_int_equal (fit ((double[]){ 20, 25, 30, 30, 30, 50, 70, 70, 70 }, caches), 2);
  assert_close (caches[0].size, MIB, 1e-6);
  assert_close (caches[0].refill, 1 / 10e-12, 1e-6);
  assert_close (caches[1].size, 16 * MIB, 1e-6);
  assert_close (caches[1].refill, 1 / 40e-12, 1e-6);
}

static void
a_disturbed_sample_is_no_cache (G_GNUC_UNUSED void **state)
{
  TuttiHostCache caches[2];

  assert_int_equal (fit ((double[]){ 20, 20, 20, 95, 20, 20.4, 20, 20, 20.2 }, caches), 0);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (two_steps_are_two_caches),
    cmocka_unit_test (a_disturbed_sample_is_no_cache),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
