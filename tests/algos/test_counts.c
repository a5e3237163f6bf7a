#include "algos/call/counts.h"
#include "tests/testing.h"

static void
ordinary_files_give_the_same_counts (G_GNUC_UNUSED void **state)
{
  static const char *const texts[] = {
    "10,0,3\n4,5,600\n",
    "10;0;3\r\n4;5;600",
    "10\t0\t3\r4\t5\t600\r",
    "  10   0  3\n\n 4 5 600  \n",
    "# tokens\n10, 0, 3 # first\n4 ,5 ,600\n",
    "Tokens of layer 3\nto rank 0,to rank 1,to rank 2\n10,0,3,,\n,,,,\n4,5,600,,\n",
    "\"a\";\"b\";\"c\"\n\"10\";\"0\";\"3\"\n\"4\";\"5\";\"600\"\n",
    ",r0,r1,r2\n0,10,0,3\n1,4,5,600\n",
    "from;to 1;to 2;to 3;remarks\nrank 1;10;0;3;checked\nrank 2;4;5;600;\n",
    "1.000000000000000000e+01 0.0 3.0\n4 5 6e2\n",
  };
  static const uint64_t expected[] = { 10, 0, 3, 4, 5, 600 };

  for (size_t i = 0; i < G_N_ELEMENTS (texts); i++) {
    g_autoptr (GError) error = NULL;
    g_autoptr (TuttiCounts) counts = tutti_counts_parse (texts[i], &error);
    assert_no_error (error);
    assert_int_equal (counts->rows, 2);
    assert_int_equal (counts->columns, 3);
    assert_memory_equal (counts->values, expected, sizeof expected);
  }
}

static void
faults_name_their_place (G_GNUC_UNUSED void **state)
{
  static const char *const cases[][2] = {
    { "1,2\n3,x\n", "line 2, column 2: \"x\"" },
    { "1,2\r\n\r\n3\r\n", "line 3, column 2: this row has 1" },
    { "1,,2\n", "line 1, column 2" },
    { "1\t\t2\n", "line 1, column 2" },
    { "1,-2\n", "line 1, column 2" },
    { "1,2.5\n", "line 1, column 2" },
    { "1;1.000\n", "line 1, column 2" },
    { "1;1,000\n", "line 1, column 2" },
    { "1\t1 000\n", "line 1, column 2" },
    { "1 4KiB\n", "line 1, column 2" },
    { "x,2\n3,4\n", "line 1, column 1" },
    { "1,2\ntotal,sum\n", "line 2, column 1" },
    { "18446744073709551617\n", "line 1, column 1" },
    { "#REF!,2\n3,4\n", "line 1, column 1" },
    { "r0,r10,r2\n1,2,3\n", "line 1, column 3: \"r2\" is out of order" },
    { ",r0,r1\nr1,1,2\nr0,3,4\n", "line 3: \"r0\" is out of order" },
    { "3,4\n5,\"1\"2\n", "line 2, column 2: \"\"1\"2\" is no count" },
    { "\"1\"2\n3\n", "line 1, column 1" },
    { "a,b\n", "no counts" },
    { "", "no counts" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    assert_null (tutti_counts_parse (cases[i][0], &error));
    assert_error_says (error, cases[i][1]);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (ordinary_files_give_the_same_counts),
    cmocka_unit_test (faults_name_their_place),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
