/* Runs seeded random shapes, operators, types, counts, algorithms and parameters for real. */
#include "algos/recipe/algorithm.h"
#include "algos/registry/registry.h"
#include "base/core/error.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#define CASES_A_SHAPE 60

#define pick(random, values) (values)[g_rand_int_range (random, 0, G_N_ELEMENTS (values))]

static TuttiRequest
random_request (GRand *random, int n_ranks)
{
  static const int counts[] = { 2, 10, 300, 5000, 70000 };
  TuttiRequest request = { .op = g_rand_int_range (random, 0, TUTTI_N_OPERATORS) };
  const int size = g_rand_int_range (random, 1, 3 * n_ranks);

  request.dtype = g_rand_int_range (random, 0, TUTTI_N_DTYPES);
  request.redop = g_rand_int_range (random, 0, TUTTI_N_REDOPS);
  request.shape.size = n_ranks % size == 0 ? size : n_ranks;
  request.shape.stride = g_rand_boolean (random) ? 1 : n_ranks / request.shape.size;
  request.root = g_rand_int_range (random, 0, request.shape.size);
  request.in_place = g_rand_boolean (random) && request.op < TUTTI_ALLTOALLV;
  request.bytes = tutti_dtype_size (request.dtype);
  const int max = pick (random, counts);
  request.bytes *= g_rand_int_range (random, 0, max * (max < 1000 ? n_ranks : 1));
  request.skew = g_rand_double_range (random, 0, 2);
  request.seed = g_rand_int (random);
  return request;
}

static const TuttiAlgorithm *
random_algorithm (GRand *random, TuttiOperator op)
{
  const TuttiAlgorithm *chosen = NULL;

  for (int i = 0, n_fit = 0; tutti_algorithms ()[i] != NULL; i++)
    if (tutti_algorithms ()[i]->operators & TUTTI_OPERATOR_BIT (op) &&
        g_rand_int_range (random, 0, ++n_fit) == 0)
      chosen = tutti_algorithms ()[i];
  g_assert_nonnull (chosen);
  return chosen;
}

static TuttiChoice
random_choice (GRand *random, const TuttiRequest *request)
{
  static const char *const templates[] = { "mesh", "ring", "nhr", "bruck", "rhd", "tree" };
  static const double splits[] = { 0, 0.1, 0.5, 0.87, 1 };
  const TuttiAlgorithm *algorithm = random_algorithm (random, request->op);
  const char *first = pick (random, templates), *second = pick (random, templates);
  g_autofree char *spelled = g_strdup_printf ("%s{%s,%s}", algorithm->name, first, second);
  TuttiChoice choice = tutti_choice_open ();

  choice.algo = g_intern_string (
      algorithm->max_templates > 0 && g_rand_boolean (random) ? spelled : algorithm->name);
  if (algorithm->has_split)
    choice.split = pick (random, splits);
  if (g_rand_boolean (random))
    choice.loop_bytes = 8 + request->bytes / g_rand_int_range (random, 1, 12);
  for (int i = 0; i < algorithm->n_parameters; i++) {
    const TuttiParameter *parameter = &algorithm->parameters[i];
    if (parameter->n_searched > 0 && g_rand_boolean (random))
      tutti_choice_set (&choice, parameter->name,
                        parameter->searched[g_rand_int_range (random, 0, parameter->n_searched)]);
  }
  return choice;
}

/* All ranks draw the same cases. */
static void
run_random_cases (RigRank *rank)
{
  const guint32 seed = *(const guint32 *) rank->job->data;
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  int n_run = 0;

  for (int i = 1; i <= CASES_A_SHAPE; i++) {
    const TuttiRequest request = random_request (random, rank->size);
    const TuttiChoice choice = random_choice (random, &request);
    const TuttiLimits limits = { .buffer_bytes = g_rand_boolean (random) ? 64 << 10 : 16 << 20 };
    g_autoptr (GError) error = NULL;
    g_autoptr (TuttiJob) job = tutti_job_new (rank->cluster, &request, &choice, limits, &error);
    g_autofree char *name =
        g_strdup_printf ("seed %u, case %d: %s by %s of %" G_GUINT64_FORMAT " bytes of %s on %dx%d",
                         seed, i, tutti_operator_names[request.op], choice.algo, request.bytes,
                         tutti_dtype_names[request.dtype], rank->job->nodes, rank->job->per_node);

    if (job == NULL) {
      g_assert_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT);
      continue;
    }
    rig_check_job (rank, job, i, name);
    n_run++;
  }
  g_assert_cmpint (n_run, >, CASES_A_SHAPE / 2);
}

/* TUTTI_TEST_SHAPES asks for a longer run. */
static void
test_random_calls_are_right (void **state G_GNUC_UNUSED)
{
  const char *asked = g_getenv ("TUTTI_TEST_SHAPES");
  const guint32 n_shapes = asked != NULL ? g_ascii_strtoull (asked, NULL, 10) : 10;

  for (guint32 seed = 1; seed <= n_shapes; seed++) {
    g_autoptr (GRand) random = g_rand_new_with_seed (~seed);
    RigJob job = { .nodes = g_rand_int_range (random, 1, 4), .data = &seed };
    job.per_node = g_rand_int_range (random, 1, 5);
    rig_run (job, run_random_cases);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = { cmocka_unit_test (test_random_calls_are_right) };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
