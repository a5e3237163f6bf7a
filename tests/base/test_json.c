#include "base/text/reader.h"
#include "tests/testing.h"

static void
faults_come_with_their_place (void **state G_GNUC_UNUSED)
{
  static const char *const cases[][2] = {
    { " \n", "empty" },
    { "{\n\"\u00b5\": nope}", "line 2, column 6: not valid JSON" },
    { "{\"a\": 1} 2", "line 1, column 10: text follows" },
    { "{\"a\": 1,\r\n \"\\u0061\": 2}", "line 2, column 2: the key \"\\u0061\" is given twice" },
    { "[1, 2,\n]", "line 1, column 6: JSON allows no comma" },
    { "```json\n{}\n```", "Markdown fence" },
    { "// why\n{}", "no comments" },
    { "{\"a\": \"b\\\"}", "column 7: this string never ends" },
    { "[\"a\\u0000b\"]", "holds a NUL" },
    { "[\"\xb5s\"]", "column 3: not UTF-8" },
    { "{\"a\": [1", "ends too early" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    assert_null (tutti_json_parse (cases[i][0], &error));
    assert_error_says (error, cases[i][1]);
  }
}

static void
nesting_is_limited (void **state G_GNUC_UNUSED)
{
  static const size_t depths[] = { TUTTI_MAX_JSON_DEPTH, TUTTI_MAX_JSON_DEPTH + 1, 1000000 };

  for (size_t i = 0; i < G_N_ELEMENTS (depths); i++) {
    g_autoptr (GError) error = NULL;
    g_autofree char *text = g_strnfill (2 * depths[i], ']');
    memset (text, '[', depths[i]);
    g_autoptr (cJSON) json = tutti_json_parse (text, &error);
    if (i == 0)
      assert_non_null (json);
    else
      assert_error_says (error, "column 65: nested more than 64 deep");
  }
}

static void
printed_text_reads_back (void **state G_GNUC_UNUSED)
{
  g_autoptr (cJSON) json =
      tutti_json_parse ("{\"a\":{\"a\":\"x:\\t#/,]\\\\u0000\"},\"b\":[1,2]}", NULL);
  assert_non_null (json);
  g_autofree char *text = tutti_json_print (json);

  assert_string_equal (
      text, "{\n  \"a\": {\n    \"a\": \"x:\\t#/,]\\\\u0000\"\n  },\n  \"b\": [1, 2]\n}\n");
}

/* Returns: the sum of everything read, so that every value and fallback shows. */
static double
read_sample (const char *text, GError **error)
{
  static const char *const colours[] = { "red", "light-blue", NULL };
  g_autoptr (cJSON) json = tutti_json_parse (text, NULL);
  g_autoptr (TuttiReader) top = tutti_reader_new (json);
  double sum =
      (double) tutti_field_integer (top, tutti_reader_require (top, "rank_count", "8"), 1, 9, 0);

  sum += tutti_field_flag (top, "flag", FALSE) * 10;
  sum += tutti_field_choice (top, "colour", colours, 0) * 100;
  sum += tutti_field_number (tutti_field_object (top, "inner"), "share", 0, 1, 0.5);
  for (TuttiReader **item = tutti_field_objects (top, "items"); *item != NULL; item++)
    sum += (double) tutti_field_size (*item, "size", 0) +
           tutti_field_quantity (*item, "wait", TUTTI_SECONDS, 0);
  tutti_reader_allow_unknown (tutti_field_object (top, "foreign"));
  tutti_reader_finish (top, error);
  return sum;
}

static void
fields_are_read (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;

  assert_close (read_sample ("{\"rank_count\": 3, \"flag\": null}", &error), 3.5, 0);
  assert_close (
      read_sample ("{\"RankCount\": \"3\", \"flag\": true, \"colour\": \"Light_Blue\","
                   " \"inner\": {\"share\": \"0.25\"}, \"foreign\": {\"x\": 1},"
                   " \"items\": [{\"size\": \"1 KB\"}, {\"size\": 2000, \"wait\": \"4 s\"}]}",
                   &error),
      3117.25, 0);
  assert_no_error (error);
}

static void
faulty_fields_are_named_by_path (void **state G_GNUC_UNUSED)
{
  static const char *const cases[][2] = {
    { "[]", "expected an object" },
    { "{}", "rank_count: missing; add \"rank_count\": 8" },
    { "{\"rank_cuont\": 1}", "did you mean \"rank_count\"" },
    { "{\"rank_count\": 1.5}", "rank_count: expected a whole number from 1 to 9, found 1.5" },
    { "{\"rank_count\": 1e999}", "too large" },
    { "{\"rank_count\": 1, \"rank-count\": 2}", "given twice" },
    { "{\"flag\": \"no\"}", "flag: expected true or false" },
    { "{\"colour\": \"rad\"}", "colour: unknown value \"rad\"; did you mean \"red\"" },
    { "{\"inner\": {\"share\": 2}}", "inner.share: expected a number from 0 to 1" },
    { "{\"inner\": {\"share\": \"half\"}}", "inner.share: expected a number" },
    { "{\"inner\": {\"shore\": 1}}", "inner.shore: unknown key" },
    { "{\"items\": [{}, {\"wait\": 4}]}", "items[1].wait: \"4\" has no unit" },
    { "{\"items\": [7]}", "items[0]: expected an object" },
    { "{\"items\": {}}", "items: expected a list" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    read_sample (cases[i][0], &error);
    assert_error_says (error, cases[i][1]);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (faults_come_with_their_place),    cmocka_unit_test (nesting_is_limited),
    cmocka_unit_test (printed_text_reads_back),         cmocka_unit_test (fields_are_read),
    cmocka_unit_test (faulty_fields_are_named_by_path),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
