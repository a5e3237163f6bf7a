#include "tests/sim/scenario.h"

#include <glib/gstdio.h>

#define ODD_LABEL "a \"b\"\\\n"

static double
number (const cJSON *event, const char *key)
{
  return cJSON_GetNumberValue (cJSON_GetObjectItem (event, key));
}

static gboolean
has (const cJSON *event, const char *key, const char *text)
{
  return g_strcmp0 (cJSON_GetStringValue (cJSON_GetObjectItem (event, key)), text) == 0;
}

static int
write_trace (void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': 1, 'devices_per_node': 3,"
                  "'intra': {'kind': 'switch', 'bandwidth': '1 GB/s', 'latency': '5 us'},"
                  "'device': {'launch': '10 us', 'reduce': '4 GB/s', 'fence': '1.5 us'}}");
  g_autoptr (Scenario) scenario = SCENARIO (
      cluster, TRANSFER (0, 1, .bytes = MB, .label = ODD_LABEL), SEND (0, 2, .bytes = 2 * MB),
      LOCAL (2, RECV_REDUCE, .peer = 0, .bytes = 2 * MB, .label = "sum"),
      LOCAL (2, FENCE, .bytes = 0), TRANSFER (2, 1, .bytes = 8));
  g_autoptr (TuttiTrace) trace = tutti_trace_new (cluster, NULL);
  g_autofree char *path = NULL, *text = NULL;
  TuttiOutcome outcome;

  g_close (g_file_open_tmp (NULL, &path, NULL), NULL);
  assert_true (scenario_run (scenario, &(TuttiWorldOptions){ .slices = { tutti_trace_add, trace } },
                             &outcome, NULL));
  assert_true (tutti_trace_save (trace, path, NULL));
  assert_true (g_file_get_contents (path, &text, NULL, NULL));
  g_unlink (path);
  *state = cJSON_Parse (text);
  return *state == NULL;
}

static int
free_trace (void **state)
{
  cJSON_Delete (*state);
  return 0;
}

static void
assert_slice (void **state, int device, const char *name, double start, double duration)
{
  const cJSON *event;

  cJSON_ArrayForEach (event, cJSON_GetObjectItem (*state, "traceEvents")) {
    if (has (event, "ph", "X") && has (event, "name", name) &&
        number (event, "pid") == device + 1) {
      assert_close (number (event, "ts"), start, 1e-12);
      assert_close (number (event, "dur"), duration, 1e-12);
      return;
    }
  }
  fail_msg ("device %d has no slice %s", device, name);
}

static void
slices_have_their_labels_and_times (void **state)
{
  assert_slice (state, 0, "launch", 0, 10);
  assert_slice (state, 0, ODD_LABEL ": send", 10, 2005);
  assert_slice (state, 1, ODD_LABEL ": recv", 10, 2005);
  assert_slice (state, 2, "sum: recv", 10, 3005);
  assert_slice (state, 2, "sum: reduce", 3015, 500);
  assert_slice (state, 2, "fence", 3515, 1.5);
  assert_slice (state, 1, "recv", 3516.5, 5.008);
}

/* Returns: how many slices on @event's track contain @time. */
static int
count_slices_at (const cJSON *events, const cJSON *event, double time)
{
  const cJSON *other;
  int count = 0;

  cJSON_ArrayForEach (other, events)
    count += has (other, "ph", "X") && number (other, "pid") == number (event, "pid") &&
             number (other, "tid") == number (event, "tid") && number (other, "ts") <= time &&
             time < number (other, "ts") + number (other, "dur");
  return count;
}

static void
slices_do_not_overlap_and_arrows_join_them (void **state)
{
  const cJSON *events = cJSON_GetObjectItem (*state, "traceEvents"), *event;
  unsigned starts = 0, ends = 0;

  cJSON_ArrayForEach (event, events) {
    if (!has (event, "ph", "M"))
      assert_int_equal (count_slices_at (events, event, number (event, "ts")), 1);
    if (has (event, "ph", "s"))
      starts += 1U << (int) number (event, "id");
    if (has (event, "ph", "f"))
      ends += 1U << (int) number (event, "id");
  }
  assert_int_equal (__builtin_popcount (starts), 3);
  assert_int_equal (starts, ends);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (slices_have_their_labels_and_times),
    cmocka_unit_test (slices_do_not_overlap_and_arrows_join_them),
  };
  return cmocka_run_group_tests (tests, write_trace, free_trace);
}
