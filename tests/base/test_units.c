#include "base/core/arith.h"
#include "base/text/units.h"
#include "tests/testing.h"

static void
quantities_are_read_as_people_write_them (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *text;
    TuttiUnit unit;
    double value;
  } cases[] = {
    { "25 GB/s", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "200Gb/s", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "200Gbps", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "200 gbps", TUTTI_BYTES_PER_SECOND, 25e9 },
    { " 200 Gbit/s ", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "25GBps", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "2 GiB/s", TUTTI_BYTES_PER_SECOND, 2147483648.0 },
    { "1.6 Tb/s", TUTTI_BYTES_PER_SECOND, 2e11 },
    { "2.5e1\u00a0GB/sec", TUTTI_BYTES_PER_SECOND, 25e9 },
    { "1.5 us", TUTTI_SECONDS, 1.5e-6 },
    { "1.5\u00b5s", TUTTI_SECONDS, 1.5e-6 },
    { "1.5 \u03bcs", TUTTI_SECONDS, 1.5e-6 },
    { ".5 ms", TUTTI_SECONDS, 5e-4 },
    { "300ns", TUTTI_SECONDS, 3e-7 },
    { "1.5h", TUTTI_SECONDS, 5400 },
    { "2 days", TUTTI_SECONDS, 172800 },
    { "4y", TUTTI_SECONDS, 1461 * 86400 },
    { "0 s", TUTTI_SECONDS, 0 },
    { "354 TFLOP/s", TUTTI_FLOPS, 354e12 },
    { "1.3 PFLOPS", TUTTI_FLOPS, 1.3e15 },
    { "80 GB", TUTTI_BYTES, 80e9 },
    { "64GiB", TUTTI_BYTES, 68719476736.0 },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    double value = -1;
    tutti_quantity_parse (cases[i].text, cases[i].unit, &value, &error);
    assert_no_error (error);
    assert_close (value, cases[i].value, 1e-15);
  }
}

static void
bad_rates_are_refused_with_the_cause (void **state G_GNUC_UNUSED)
{
  static const char *const cases[][2] = {
    { "25", "no unit" },
    { "25 GB", "no unit" },
    { "25 us", "no unit" },
    { "0x10 GB/s", "no unit" },
    { "25 gb/s", "GB/s for bytes or Gb/s for bits" },
    { "25 GBPS", "bits or bytes" },
    { "-1 GB/s", "negative" },
    { "1e999 GB/s", "too large" },
    { "nan GB/s", "is no rate" },
    { "1,5 GB/s", "is no rate" },
    { "", "is no rate" },
    { "1 \xff", "no unit" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    double value;
    assert_false (tutti_quantity_parse (cases[i][0], TUTTI_BYTES_PER_SECOND, &value, &error));
    assert_error_says (error, cases[i][1]);
  }
}

static void
sizes_are_exact (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *text;
    uint64_t bytes;
  } cases[] = {
    { "0", 0 },
    { "8", 8 },
    { "1KB", 1000 },
    { "1KiB", 1024 },
    { "1k", 1024 },
    { "2M", 2 << 20 },
    { "1gb", 1000000000 },
    { "1e9", 1000000000 },
    { "1.5 MiB", 3 << 19 },
    { "4.35 MB", 4350000 },
    { "1.3KiB", 1331 },
    { "9007199254740993", 9007199254740993U },
    { "18446744073709551615 B", UINT64_MAX },
  };
  static const char *const refused[][2] = {
    { "18446744073709551616", "too large" },
    { "1e99999999999999999999", "too large" },
    { "16384 PiB", "too large" },
    { "1.5", "whole number" },
    { "1e-9 KB", "whole number" },
    { "1Gb", "bits or bytes" },
    { "1 GB/s", "no unit" },
  };
  uint64_t bytes;

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    assert_true (tutti_size_parse (cases[i].text, &bytes, NULL));
    assert_int_equal (bytes, cases[i].bytes);
  }
  for (size_t i = 0; i < G_N_ELEMENTS (refused); i++) {
    g_autoptr (GError) error = NULL;
    assert_false (tutti_size_parse (refused[i][0], &bytes, &error));
    assert_error_says (error, refused[i][1]);
  }
}

static void
assert_text (char *actual, const char *expected)
{
  assert_string_equal (actual, expected);
  g_free (actual);
}

static void
formats_are_short (void **state G_GNUC_UNUSED)
{
  assert_text (tutti_quantity_format (25e9, TUTTI_BYTES_PER_SECOND), "25 GB/s");
  assert_text (tutti_quantity_format (1.5e-6, TUTTI_SECONDS), "1.5 us");
  assert_text (tutti_quantity_format (2, TUTTI_SECONDS), "2 s");
  assert_text (tutti_quantity_format (0, TUTTI_SECONDS), "0 s");
  assert_text (tutti_quantity_format (80e9, TUTTI_BYTES), "80 GB");
  assert_text (tutti_size_format (64 << 20), "64 MiB");
  assert_text (tutti_size_format (1000000000), "1 GB");
  assert_text (tutti_size_format (1025), "1025 B");
  assert_text (tutti_size_format (0), "0 B");
}

static void
formats_read_back_exactly (void **state G_GNUC_UNUSED)
{
  for (uint64_t seed = 0; seed < 2000; seed++) {
    const TuttiUnit unit = seed % 4;
    const double value = ldexp ((double) (tutti_mix (1, seed) >> 11), (int) (seed % 97) - 90);
    g_autofree char *text = tutti_quantity_format (value, unit);
    double read = -1;
    assert_true (tutti_quantity_parse (text, unit, &read, NULL));
    assert_close (read, value, 0);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (quantities_are_read_as_people_write_them),
    cmocka_unit_test (bad_rates_are_refused_with_the_cause),
    cmocka_unit_test (sizes_are_exact),
    cmocka_unit_test (formats_are_short),
    cmocka_unit_test (formats_read_back_exactly),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
