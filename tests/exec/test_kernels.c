#include "base/core/arith.h"
#include "exec/kernels/kernels.h"
#include "tests/exec/kernel-agreement.h"
#include "tests/testing.h"

typedef struct {
  int fraction_bits, bias;
  uint16_t infinity, nan;
  float (*widen) (uint16_t);
  uint16_t (*narrow) (float);
} Format;

static const Format formats[] = {
  { 10, 15, 0x7c00, 0x7e00, tutti_fp16_to_float, tutti_fp16_from_float },
  { 7, 127, 0x7f80, 0x7fc0, tutti_bf16_to_float, tutti_bf16_from_float },
};

/* By the definition of the format; infinity counts as the next power of two. */
static double
value_of (const Format *format, int bits)
{
  const int one = 1 << format->fraction_bits, exponent = bits / one;

  return ldexp (bits % one + (exponent > 0 ? one : 0),
                MAX (exponent, 1) - format->bias - format->fraction_bits);
}

static void
test_every_half_and_every_tie (void **state G_GNUC_UNUSED)
{
  for (const Format *format = formats; format < formats + G_N_ELEMENTS (formats); format++) {
    for (int bits = 0; bits < format->infinity; bits++) {
      const float value = (float) value_of (format, bits);
      const float tie = (float) ((value + value_of (format, bits + 1)) / 2);

      assert_true (format->widen (bits) == value && format->widen (bits | 0x8000) == -value);
      assert_int_equal (format->narrow (value), bits);
      assert_int_equal (format->narrow (-value), bits | 0x8000);
      assert_int_equal (format->narrow (nextafterf (tie, 0)), bits);
      assert_int_equal (format->narrow (tie), bits + bits % 2);
      assert_int_equal (format->narrow (nextafterf (tie, INFINITY)), bits + 1);
    }
    assert_true (format->widen (format->infinity) == INFINITY);
    assert_int_equal (format->narrow (-INFINITY), format->infinity | 0x8000);
    assert_true (isnan (format->widen (format->infinity + 1)));
    assert_int_equal (format->narrow (tutti_float_from_bits (0xff800001)), format->nan);
  }
}

/* Elements go in and come out as the low bytes of a word. */
static uint64_t
reduce_one (TuttiDtype dtype, TuttiRedop redop, int n_sources, const uint64_t *elements)
{
  const void *sources[8];
  uint64_t result = 0;

  for (int i = 0; i < n_sources; i++)
    sources[i] = &elements[i];
  tutti_reduce_part (dtype, redop, &result, sources, n_sources, 1, 0);
  return result;
}

static void
test_floats (void **state G_GNUC_UNUSED)
{
  const uint64_t one = 0x3f800000, big = tutti_float_bits (1e8F), sign = 0x80000000;
  const uint64_t infinity = 0x7f800000, odd_nan = 0xff800123, nan = 0x7fc00000;
  const struct {
    TuttiDtype dtype;
    TuttiRedop redop;
    uint64_t result;
    int n_sources;
    uint64_t elements[5];
  } cases[] = {
    { TUTTI_FP32, TUTTI_SUM, one, 4, { big, one, big | sign, one } },
    { TUTTI_FP32, TUTTI_AVG, 0x40000000, 2, { one, one } },
    { TUTTI_FP32, TUTTI_SUM, 3, 2, { 1, 2 } },
    { TUTTI_FP32, TUTTI_SUM, nan, 2, { infinity, infinity | sign } },
    { TUTTI_FP32, TUTTI_PROD, 0xc0c00000, 2, { 0x40000000, 0xc0400000 } }, /* 2 x -3 */
    { TUTTI_FP32, TUTTI_MIN, nan, 3, { one, odd_nan, 0 } },
    { TUTTI_FP32, TUTTI_MAX, nan, 2, { odd_nan, infinity } },
    { TUTTI_FP32, TUTTI_MIN, 0, 2, { 0, sign } },
    { TUTTI_FP32, TUTTI_MAX, sign, 3, { one | sign, sign, 0 } },
    { TUTTI_FP64, TUTTI_SUM, 0x7ff8000000000000, 2, { 0, 0xfff0000000000001 } },
    { TUTTI_FP64, TUTTI_SUM, 0x3ff0000000000001, 2, { 0x3ff0000000000000, 0x3cb0000000000000 } },
    { TUTTI_BF16, TUTTI_SUM, 0x4382, 5, { 0x4380, 0x3f80, 0x3f80, 0x3f80, 0x3f80 } }, /* 260 */
    { TUTTI_FP16, TUTTI_SUM, 0x6801, 3, { 0x6800, 0x3c00, 0x3c00 } },                 /* 2050 */
    { TUTTI_FP16, TUTTI_SUM, 0x7bff, 3, { 0x7bff, 0x7bff, 0xfbff } }, /* no overflow between */
    { TUTTI_FP16, TUTTI_MIN, 0xc000, 2, { 0xbc00, 0xc000 } },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++)
    assert_int_equal (
        reduce_one (cases[i].dtype, cases[i].redop, cases[i].n_sources, cases[i].elements),
        cases[i].result);
}

static void
test_integers (void **state G_GNUC_UNUSED)
{
  for (TuttiDtype dtype = TUTTI_INT8; dtype <= TUTTI_UINT64; dtype++)
    for (uint64_t i = 0; i < 200; i++) {
      const uint64_t mask = UINT64_MAX >> (64 - 8 * tutti_dtype_size (dtype));
      const uint64_t sign = dtype < TUTTI_UINT8 ? mask / 2 + 1 : 0;
      const uint64_t a = tutti_mix (i, 1 << 20) & mask, b = tutti_mix (i, 2 << 20) & mask;
      const uint64_t both[] = { a, b };
      const gboolean a_is_less = (a ^ sign) < (b ^ sign);
      uint64_t third = 0;

      assert_int_equal (reduce_one (dtype, TUTTI_SUM, 2, both), (a + b) & mask);
      assert_int_equal (reduce_one (dtype, TUTTI_PROD, 2, both), (a * b) & mask);
      assert_int_equal (reduce_one (dtype, TUTTI_MIN, 2, both), a_is_less ? a : b);
      assert_int_equal (reduce_one (dtype, TUTTI_MAX, 2, both), a_is_less ? b : a);
      tutti_divide (dtype, &third, &a, 1, 3);
      assert_int_equal (third, a & sign ? -((-a & mask) / 3) & mask : a / 3);
    }
}

static void
test_division (void **state G_GNUC_UNUSED)
{
  float floats[] = { 120, 5 };
  uint16_t half = 0x3c00;
  int8_t small = 100;

  tutti_divide (TUTTI_FP32, floats, floats, 2, 15);
  assert_true (floats[0] == 8 && floats[1] == (float) (1.0 / 3));
  tutti_divide (TUTTI_FP16, &half, &half, 1, 3);
  assert_int_equal (half, 0x3555);
  tutti_divide (TUTTI_INT8, &small, &small, 1, 256);
  assert_int_equal (small, 0);
}

static void
test_nothing_needs_no_buffers (void **state G_GNUC_UNUSED)
{
  const void *const sources[] = { NULL, NULL };
  float untouched = 7;

  for (int n_sources = 1; n_sources <= 2; n_sources++)
    tutti_reduce_part (TUTTI_FP32, TUTTI_SUM, &untouched, sources, n_sources, 0, 0);
  tutti_divide (TUTTI_FP32, &untouched, NULL, 0, 2);
  assert_true (untouched == 7);
}

static void
expect_agreement (const char *name)
{
  for (const TuttiKernelSet *const *set = tutti_kernel_sets (); *set != NULL; set++)
    if (g_str_equal ((*set)->name, name)) {
      assert_int_equal (count_disagreements (*set), 0);
      return;
    }
  skip ();
}

static void
test_avx2 (void **state G_GNUC_UNUSED)
{
  expect_agreement ("avx2");
}

static void
test_avx512 (void **state G_GNUC_UNUSED)
{
  expect_agreement ("avx512");
}

static void
test_neon (void **state G_GNUC_UNUSED)
{
  expect_agreement ("neon");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_every_half_and_every_tie),
    cmocka_unit_test (test_floats),
    cmocka_unit_test (test_integers),
    cmocka_unit_test (test_division),
    cmocka_unit_test (test_nothing_needs_no_buffers),
    cmocka_unit_test (test_avx2),
    cmocka_unit_test (test_avx512),
    cmocka_unit_test (test_neon),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
