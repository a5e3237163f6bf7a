/* libtutti's queries follow --for. */
#include "tests/testing.h"

#include <tutti/tutti.h>

static void
test_a_target_must_be_one_that_the_cluster_runs (void **state G_GNUC_UNUSED)
{
  TuttiModel *model = tutti_model_open ("dgx-h100", (const char *[]){ "nodes=1", NULL }, 0);
  TuttiQuery query = TUTTI_QUERY_INIT;

  query.bytes = 1024;
  assert_string_equal (tutti_model_simulate (model, &query)->algo, "vendor");
  query.target = "tutti";
  assert_string_not_equal (tutti_model_simulate (model, &query)->algo, "vendor");
  query.target = "hccl";
  assert_null (tutti_model_simulate (model, &query));
  assert_non_null (strstr (tutti_last_error (), "does not run hccl"));
  tutti_model_close (model);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_a_target_must_be_one_that_the_cluster_runs),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
