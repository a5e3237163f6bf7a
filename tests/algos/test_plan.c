#include "algos/call/request.h"
#include "algos/select/plan.h"
#include "tests/testing.h"

#include <glib/gstdio.h>

#define CLUSTER                                                                                    \
  "{'version': 1, 'nodes': 1, 'devices_per_node': 6, 'intra': {'kind': 'mesh', 'bandwidth': '1 "   \
  "GB/s', 'latency': '1 us'}}"
#define PLAN(entries) "{'version': 1, 'cluster': " CLUSTER ", 'entries': [" entries "]}"
#define DIGEST "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const TuttiShape world = { 6, 1 };

/* Apostrophes stand for quotes. */
static TuttiPlan *
try_parse (const char *text, const char *folder, GError **error)
{
  g_autofree char *json = g_strdelimit (g_strdup (text), "'", '"');

  return tutti_plan_parse (json, folder, error);
}

static TuttiPlan *
parse (const char *text)
{
  g_autoptr (GError) error = NULL;
  TuttiPlan *plan = try_parse (text, "/plans", &error);

  assert_no_error (error);
  return plan;
}

static TuttiPlanSample
sample (uint64_t bytes, const char *algo)
{
  TuttiPlanSample made = { bytes, bytes, tutti_choice_open (), tutti_choice_open (), 1e-3 };

  made.choice.algo = g_intern_string (algo);
  return made;
}

static const char *
algo_at (const TuttiPlan *plan, TuttiOperator op, uint64_t bytes)
{
  const TuttiPlanEntry *entry = tutti_plan_find (plan, world, op, bytes);

  return entry != NULL ? entry->choice.algo : "none";
}

static void
neighbours_meet_at_their_geometric_mean (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiPlan) plan = parse (PLAN (""));
  const TuttiPlanSample samples[] = { sample (200, "mesh"), sample (800, "ring"),
                                      sample (3200, "ring") };

  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 200), "none");
  tutti_plan_add (plan, world, TUTTI_ALLREDUCE, samples, 3);
  assert_int_equal (plan->entries->len, 2);
  assert_int_equal (tutti_plan_entry (plan, 1)->points->len, 2);
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 199), "none");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 200), "mesh");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 400), "mesh");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 401), "ring");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 3200), "ring");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 3201), "none");
  assert_string_equal (algo_at (plan, TUTTI_REDUCE, 200), "none");
  assert_null (tutti_plan_find (plan, (TuttiShape){ 3, 1 }, TUTTI_ALLREDUCE, 200));

  g_autofree char *covered = tutti_plan_describe (plan);
  assert_string_equal (covered, "allreduce from 200 B to 3200 B on all 6 ranks");
}

static void
a_tuned_size_is_found_with_any_type (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiPlan) plan = parse (PLAN (""));

  for (uint64_t asked = 1; asked < 200; asked++) {
    TuttiPlanSample tuned = sample (asked / 24 * 24, "ring");
    tuned.asked_bytes = asked;
    g_array_set_size (plan->entries, 0);
    tutti_plan_add (plan, world, TUTTI_ALLGATHER, &tuned, 1);
    for (uint64_t block = 6; block <= 48; block *= 2)
      assert_string_equal (algo_at (plan, TUTTI_ALLGATHER, asked / block * block), "ring");
  }
}

static void
close_sizes_keep_their_own_choices (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiPlan) plan = parse (PLAN (""));
  const TuttiPlanSample samples[] = { sample (0, "a"), sample (0, "a"), sample (1, "b"),
                                      sample (2, "c") };

  tutti_plan_add (plan, world, TUTTI_REDUCE, samples, 4);
  assert_string_equal (algo_at (plan, TUTTI_REDUCE, 0), "a");
  assert_string_equal (algo_at (plan, TUTTI_REDUCE, 1), "b");
  assert_string_equal (algo_at (plan, TUTTI_REDUCE, 2), "c");
}

static void
extending_replaces_only_the_overlap (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiPlan) plan =
      parse (PLAN ("{'op': 'allreduce', 'algo': 'ring', 'tuned': [{'bytes': 8}, {'bytes': 96}]}, "
                   "{'op': 'reduce', 'algo': 'tree'}"));
  const TuttiPlanSample mesh[] = { sample (80, "mesh"), sample (160, "mesh") };
  const TuttiPlanSample ring[] = { sample (80, "ring"), sample (160, "ring") };

  tutti_plan_add (plan, world, TUTTI_ALLREDUCE, mesh, 2);
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 79), "ring");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 96), "mesh");
  assert_string_equal (algo_at (plan, TUTTI_ALLREDUCE, 161), "ring");
  assert_string_equal (algo_at (plan, TUTTI_REDUCE, 96), "tree");
  assert_int_equal (tutti_plan_entry (plan, 0)->points->len, 1);
  tutti_plan_add (plan, world, TUTTI_ALLREDUCE, ring, 2);
  assert_int_equal (plan->entries->len, 2);
}

static char *
save (const TuttiPlan *plan, const char *path)
{
  char *text = NULL;

  assert_true (tutti_plan_save (plan, path, NULL));
  assert_true (g_file_get_contents (path, &text, NULL, NULL));
  return text;
}

static void
a_file_keeps_every_bit (G_GNUC_UNUSED void **state)
{
  g_autofree char *made = g_dir_make_tmp (NULL, NULL);
  g_autofree char *folder = realpath (made, NULL);
  g_autofree char *path = g_build_filename (folder, "plan.json", NULL);
  g_autofree char *algo = g_build_filename (folder, "algos", "mine.so", NULL);
  g_autoptr (TuttiPlan) plan = parse (PLAN (""));
  TuttiPlanSample tuned = sample (TUTTI_MAX_BYTES - 1, algo);

  tuned.choice.digest = g_intern_string (DIGEST);
  tuned.choice.matcher = TUTTI_MATCHER_UBX;
  tuned.choice.engine = TUTTI_ENGINE_AIV;
  tuned.choice.split = 0.1 + 0.2;
  tuned.choice.loop_bytes = TUTTI_MAX_BYTES - 3;
  tutti_choice_set (&tuned.choice, "share", 1.0 / 3);
  plan->deterministic = TRUE;
  tutti_plan_add (plan, (TuttiShape){ 2, 3 }, TUTTI_BROADCAST, &tuned, 1);

  g_autofree char *first = save (plan, path);
  g_autoptr (TuttiPlan) loaded = tutti_plan_load (path, NULL);
  g_autofree char *second = save (loaded, path);
  assert_non_null (strstr (first, "\"algo\": \"algos/mine.so\""));
  assert_non_null (strstr (first, "\"max_bytes\": 1125899906842623,"));
  assert_string_equal (first, second);
  assert_true (loaded->deterministic);
  assert_true (tutti_choice_equal (&tutti_plan_entry (loaded, 0)->choice, &tuned.choice));
  assert_int_equal (tutti_plan_digest (loaded), tutti_plan_digest (plan));
  g_remove (path);
  g_rmdir (folder);
}

static uint64_t
digest_of (const char *text, const char *folder)
{
  g_autoptr (TuttiPlan) plan = try_parse (text, folder, NULL);

  return tutti_plan_digest (plan);
}

static void
the_digest_follows_the_content (G_GNUC_UNUSED void **state)
{
  const char *file = PLAN ("{'op': 'reduce', 'algo': 'a.xml', 'digest': '" DIGEST "'}");
  const uint64_t default_value =
      digest_of (PLAN ("{'op': 'reduce', 'algo': 'ring', 'parameters': {'a': 1, 'b': 2}}"), "/");

  assert_int_equal (default_value,
                    digest_of (PLAN ("{'parameters': {'b': 2.0, 'a': 1}, 'Op': 'Reduce', "
                                     "'group': 6, 'algo': 'ring', 'tuned': [{'bytes': 4}]}"),
                               "/"));
  assert_int_not_equal (
      default_value,
      digest_of (PLAN ("{'op': 'reduce', 'algo': 'ring', 'parameters': {'a': 2, 'b': 1}}"), "/"));
  assert_int_not_equal (
      default_value,
      digest_of (PLAN ("{'op': 'reduce', 'algo': 'nhr', 'parameters': {'a': 1, 'b': 2}}"), "/"));
  assert_int_equal (digest_of (file, "/here"), digest_of (file, "/there"));
}

static void
faults_name_their_key (G_GNUC_UNUSED void **state)
{
  static const char *const cases[][2] = {
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'spilt': 1}"), "entries[0].spilt: unknown key" },
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'split': 1.5}"), "entries[0].split" },
    { PLAN ("{'op': 'redcue', 'algo': 'ring'}"), "entries[0].op" },
    { PLAN ("{'op': 'reduce'}"), "entries[0].algo: missing" },
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'group': '4'}"), "entries[0].group" },
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'min_bytes': 9, 'max_bytes': 8}"),
      "entries[0].max_bytes" },
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'loop_bytes': '2 PiB'}"), "entries[0].loop_bytes" },
    { PLAN ("{'op': 'reduce', 'algo': 'a.so', 'digest': 'abc'}"), "entries[0].digest" },
    { PLAN ("{'op': 'reduce', 'algo': 'ring', 'parameters': {'a': 'b'}}"),
      "entries[0].parameters.a" },
    { PLAN ("{'op': 'reduce', 'algo': 'a', 'min_bytes': '1 KiB'}, {'op': 'reduce', 'algo': 'b', "
            "'max_bytes': 1024}"),
      "entries[0].min_bytes: overlaps entries[1]" },
    { "{'version': 2, 'something': 'new'}", "version 1, not 2" },
    { "{'version': 1, 'cluster': {'nodez': 2}, 'entries': []}", "cluster: nodez" },
    { CLUSTER, "a cluster file, not a plan" },
    { "[]", "cluster" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    assert_null (try_parse (cases[i][0], "/", &error));
    assert_error_says (error, cases[i][1]);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (neighbours_meet_at_their_geometric_mean),
    cmocka_unit_test (a_tuned_size_is_found_with_any_type),
    cmocka_unit_test (close_sizes_keep_their_own_choices),
    cmocka_unit_test (extending_replaces_only_the_overlap),
    cmocka_unit_test (a_file_keeps_every_bit),
    cmocka_unit_test (the_digest_follows_the_content),
    cmocka_unit_test (faults_name_their_key),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
