/* Every algorithm and operator passes the checker, as written and when lowered to rounds. */
#include "algos/job/job.h"
#include "algos/recipe/algorithm.h"
#include "algos/registry/registry.h"
#include "algos/rounds/lower.h"
#include "algos/select/auto.h"
#include "algos/synth/synth.h"
#include "algos/templates/template.h"
#include "tests/checked.h"
#include "tests/cluster-builder.h"
#include "topologies/description/load.h"

/* A sanitizer makes each case several times as slow. */
#ifdef __SANITIZE_ADDRESS__
#define THINNING 4
#else
#define THINNING 1
#endif

#define PICK(random, ...)                                                                          \
  ((int[]){ __VA_ARGS__ })[g_rand_int_range (random, 0, G_N_ELEMENTS (((int[]){ __VA_ARGS__ })))]

enum { MAX_LOWERED_RANKS = 33, MAX_LONE_RANKS = 5 };

typedef struct {
  int nodes, devices, island, nodes_per_leaf;
  TuttiRequest request;
  TuttiChoice choice;
  uint64_t buffer_bytes;
  gboolean deterministic;
} Case;

static TuttiCluster *
cluster_of (const Case *c)
{
  g_autofree char *settings = g_strdup_printf (
      UBX " nodes=%d devices_per_node=%d nic.per_node=%d intra.island=%d "
          "fabric.nodes_per_leaf=%d fabric.oversubscription=2 intra.latency=1us nic.latency=2us",
      c->nodes, c->devices, c->devices, c->island, c->nodes_per_leaf);
  return cluster_with (settings, NULL);
}

/* A loop is at most a kernel and then a group, and a group holds what the library can be given. */
static void
check_launches (TuttiSchedule *lowered)
{
  for (uint64_t index = 0; index < tutti_schedule_writer (lowered)->n_loops; index++) {
    const TuttiLoop *loop = tutti_schedule_loop (lowered, index, NULL);
    TuttiLaunchKind last = TUTTI_NO_LAUNCH;

    for (uint32_t i = 0; i < loop->n_ops; i += 1 + loop->ops[i].n_launched) {
      const TuttiOp *fence = &loop->ops[i];
      assert_true (fence->launch > last && fence->n_launched > 0);
      last = fence->launch;
      for (const TuttiOp *op = fence + 1; op <= fence + fence->n_launched; op++) {
        assert_int_equal (tutti_op_is_transfer (op), last == TUTTI_GROUP_LAUNCH);
        assert_true (op->kind != TUTTI_OP_RECV_REDUCE && op->kind < TUTTI_OP_FENCE);
        if (last == TUTTI_GROUP_LAUNCH)
          assert_true (tutti_op_count_pieces (op) <= 1 && op->tag >> TUTTI_CHANNEL_SHIFT == 0);
      }
    }
  }
}

/* In a real job each rank works out its rounds alone, and only some may be in place. Larger teams
 * share one agreement here, to save time. */
static gboolean
prove_lowered (const TuttiJob *job, int sibling, unsigned required, GError **error)
{
  const TuttiRecipe *recipe = job->recipes[sibling];
  const gboolean mixes = job->request.op != TUTTI_ALLTOALL && job->request.seed % 2 == 1;
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  g_autoptr (GArray) members = tutti_rounds_of_team (recipe, recipe->team, job->calls, error);
  TuttiProof proof;

  if (members == NULL)
    return FALSE;
  for (int rank = 0; rank < recipe->team->size; rank++) {
    TuttiRoundMember *member = &g_array_index (members, TuttiRoundMember, rank);
    member->call.in_place &= !mixes || rank % 3 > 0;

    const TuttiCall call = member->call;
    TuttiSchedule *lowered = call.n_ranks <= MAX_LONE_RANKS ? tutti_lower (recipe, &call, error)
                                                            : tutti_lower_member (member, NULL);
    if (lowered == NULL)
      return FALSE;
    g_ptr_array_add (schedules, lowered);
    assert_true (tutti_schedule_writer (lowered)->scratch_count * tutti_dtype_size (call.dtype) <=
                 tutti_lowered_scratch_bytes (recipe->limits));
  }
  if (!tutti_prove ((TuttiSchedule **) schedules->pdata, recipe->team->size, required, &proof,
                    error))
    return FALSE;
  for (guint i = 0; i < schedules->len; i++)
    check_launches (schedules->pdata[i]);
  return TRUE;
}

static gboolean
prove (const TuttiJob *job, gboolean lowers, GError **error)
{
  const unsigned required =
      job->recipes[0]->limits.deterministic ? TUTTI_SAME_BITS | TUTTI_RANK_ORDER : TUTTI_SAME_BITS;
  TuttiProof proof;

  for (int i = 0; i < job->n_teams; i++) {
    g_autoptr (GPtrArray) schedules =
        g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
    for (int rank = 0; rank < job->teams[i]->size; rank++)
      g_ptr_array_add (schedules, tutti_job_schedule (job, job->teams[i]->devices[rank]));
    if (!tutti_prove ((TuttiSchedule **) schedules->pdata, job->teams[i]->size, required, &proof,
                      error))
      return FALSE;
  }
  return !lowers || job->teams[0]->size > MAX_LOWERED_RANKS ||
         prove_lowered (job, job->n_teams - 1, required, error);
}

/* Returns: FALSE if the case is refused for a reason that @may_refuse contains. */
static gboolean
check_case (const Case *c, const char *may_refuse)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiCluster) cluster = cluster_of (c);
  const TuttiLimits limits = { c->buffer_bytes, c->deterministic, TUTTI_FOR_TUTTI };
  g_autoptr (TuttiJob) job = tutti_job_new (cluster, &c->request, &c->choice, limits, &error);

  if (job == NULL && may_refuse != NULL && g_regex_match_simple (may_refuse, error->message, 0, 0))
    return FALSE;
  /* Of the many cases that may be refused, a quarter is enough for lowering. */
  if (job == NULL || !prove (job, may_refuse == NULL || c->request.seed / 2 % 4 == 0, &error))
    fail_msg ("%s %s on %dx%d (island %d, leaf %d, group %d:%d, matcher %d), %" G_GUINT64_FORMAT
              " bytes, root %d, in place %d, split %g, loop %" G_GUINT64_FORMAT
              ", buffer %" G_GUINT64_FORMAT ": %s",
              c->choice.algo, tutti_operator_names[c->request.op], c->nodes, c->devices, c->island,
              c->nodes_per_leaf, c->request.shape.size, c->request.shape.stride, c->choice.matcher,
              c->request.bytes, c->request.root, c->request.in_place, c->choice.split,
              c->choice.loop_bytes, c->buffer_bytes, error->message);
  assert_true (job->recipes[0]->scratch_bytes <= c->buffer_bytes);
  return TRUE;
}

static gboolean
has_in_place_form (TuttiOperator op)
{
  return op != TUTTI_ALLTOALLV && op != TUTTI_ALLTOALLVC && op != TUTTI_SENDRECV;
}

static Case
random_case (GRand *random, int n_ranks, int team_size, TuttiOperator op)
{
  Case c = { .nodes = random_divisor (random, n_ranks),
             .choice = tutti_choice_open (),
             .buffer_bytes = TUTTI_DEFAULT_BUFFER };

  c.devices = n_ranks / c.nodes;
  c.island = random_divisor (random, c.devices);
  c.nodes_per_leaf = g_rand_int_range (random, 1, c.nodes + 1);
  c.request = (TuttiRequest){
    .op = op,
    .redop = PICK (random, TUTTI_SUM, TUTTI_AVG),
    .root = g_rand_int_range (random, 0, team_size),
    .in_place = has_in_place_form (op) && g_rand_boolean (random),
    .bytes = 4 * (uint64_t) PICK (random, 0, 1, team_size - 1, team_size, 7 * team_size + 3, 10007,
                                  3000017),
    .shape = { team_size, random_divisor (random, n_ranks / team_size) },
    .skew = PICK (random, 0, 1, 2) / 2.0,
    .seed = g_rand_int (random),
  };
  c.choice.split = g_rand_boolean (random) ? NAN : PICK (random, 0, 13, 50, 87, 100) / 100.0;
  if (g_rand_int_range (random, 0, 3) == 0)
    c.choice.loop_bytes = c.request.bytes / 3 + 4;
  return c;
}

/* Packing is slow, and has its own tests in sim/graphs/test_synth.c. */
enum { MAX_SYNTHESISED_RANKS = 6 };

static void
test_every_algorithm_and_operator_on_1_to_33_ranks (void **state G_GNUC_UNUSED)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  for (const TuttiAlgorithm *const *algorithm = tutti_algorithms (); *algorithm != NULL;
       algorithm++)
    for (int op = 0; op < TUTTI_N_OPERATORS; op++)
      for (int n_ranks = 1; n_ranks <= (*algorithm == &tutti_synth ? MAX_SYNTHESISED_RANKS : 33) &&
                            (*algorithm)->operators & TUTTI_OPERATOR_BIT (op);
           n_ranks++) {
        Case c = random_case (random, n_ranks, n_ranks, op);
        c.choice.algo = (*algorithm)->name;
        c.request.bytes = MAX (c.request.bytes, 4 * (uint64_t) n_ranks);
        if (g_str_equal (c.choice.algo, "concurrent"))
          c = (Case){ 1, n_ranks, c.island, 1, c.request, c.choice, c.buffer_bytes, FALSE };
        check_case (&c, NULL);
      }
}

static const char *
random_algorithm (GRand *random, TuttiOperator op, TuttiChoice *choice)
{
  const TuttiAlgorithm *algorithm;
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS];
  int n_algorithms = 0, n_templates = 0;

  while (tutti_algorithms ()[n_algorithms] != NULL)
    n_algorithms++;
  while (tutti_templates[n_templates] != NULL)
    n_templates++;
  /* The executors, which come last, have the most forms. */
  do
    algorithm = tutti_algorithms ()[g_rand_int_range (
        random, PICK (random, 0, n_algorithms - 4, n_algorithms - 4), n_algorithms)];
  while (!(algorithm->operators & TUTTI_OPERATOR_BIT (op)) || algorithm == &tutti_synth);
  for (int level = 0; level < TUTTI_MAX_LEVELS; level++)
    templates[level] = tutti_templates[g_rand_int_range (random, 0, n_templates)];
  for (int i = 0; i < algorithm->n_parameters; i++) {
    const TuttiParameter *parameter = &algorithm->parameters[i];
    tutti_choice_set (choice, parameter->name,
                      parameter->searched[g_rand_int_range (random, 0, parameter->n_searched)]);
  }
  return tutti_algorithm_spell (
      algorithm, templates,
      g_rand_int_range (random, algorithm->min_templates, algorithm->max_templates + 1));
}

/* Any templates on any levels, with uneven groups and tight scratch. */
static void
test_random_compositions (void **state G_GNUC_UNUSED)
{
  const int n_cases = 4000 / THINNING;
  g_autoptr (GRand) random = g_rand_new_with_seed (2);
  int n_proved = 0;

  for (int i = 0; i < n_cases; i++) {
    const int team_size = g_rand_int_range (random, 1, 15);
    const TuttiOperator op = g_rand_int_range (random, 0, TUTTI_N_OPERATORS);
    Case c = random_case (random, team_size * PICK (random, 1, 1, 2, 3), team_size, op);

    c.choice.algo = i % 8 > 0 ? random_algorithm (random, op, &c.choice) : NULL;
    c.choice.matcher =
        PICK (random, TUTTI_MATCHER_MULTILEVEL, TUTTI_MATCHER_UBX, TUTTI_MATCHER_SQUEEZE_2D);
    if (g_rand_boolean (random))
      c.buffer_bytes =
          c.request.bytes / PICK (random, 1, 2, 4) + (uint64_t) PICK (random, 16, 100, 1000);
    n_proved += check_case (&c, "too small|doubling serves only|concurrent needs|must form a grid");
  }
  assert_true (n_proved > n_cases * 2 / 3);
}

/* Each rank chooses for itself, as in a library, and may be in place or not. */
static gboolean
check_with_some_in_place (const Case *c, const TuttiCluster *cluster, GRand *random)
{
  const TuttiLimits limits = { .buffer_bytes = c->buffer_bytes };
  g_autoptr (TuttiJob) job = tutti_job_new (cluster, &c->request, &c->choice, limits, NULL);
  g_autoptr (GPtrArray) recipes =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_recipe_free);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  g_autoptr (GError) error = NULL;

  if (job == NULL)
    return FALSE;
  for (int rank = 0; rank < job->teams[0]->size; rank++) {
    TuttiCall call = tutti_calls_get (job->calls, rank);
    call.in_place = g_rand_boolean (random);

    TuttiRecipe *recipe = tutti_recipe_new (job->teams[0], &call, &c->choice, limits, NULL);
    g_ptr_array_add (recipes, recipe);
    assert_true (tutti_choice_equal (&recipe->choice, &job->recipes[0]->choice));
    g_ptr_array_add (schedules, tutti_recipe_schedule (recipe, &call));
  }
  check_schedules ((TuttiSchedule **) schedules->pdata, job->teams[0]->size, NULL, &error);
  assert_no_error (error);
  return TRUE;
}

static void
test_ranks_need_not_all_be_in_place (void **state G_GNUC_UNUSED)
{
  const int n_cases = 600 / THINNING;
  g_autoptr (GRand) random = g_rand_new_with_seed (4);
  int n_proved = 0;

  for (int i = 0; i < n_cases; i++) {
    const int n_ranks = g_rand_int_range (random, 2, 9);
    const TuttiOperator op = PICK (random, TUTTI_ALLREDUCE, TUTTI_ALLREDUCE, TUTTI_REDUCE,
                                   TUTTI_SCATTER, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER);
    Case c = random_case (random, n_ranks, n_ranks, op);
    g_autoptr (TuttiCluster) cluster = tutti_cluster_of_hosts (c.nodes, c.devices, NULL);

    c.request.bytes = (uint64_t) 4 << g_rand_int_range (random, 0, 23);
    c.choice = tutti_choice_open ();
    c.choice.algo = i % 3 > 0 ? random_algorithm (random, op, &c.choice) : NULL;
    n_proved += check_with_some_in_place (&c, cluster, random);
  }
  assert_true (n_proved > n_cases * 2 / 3);
}

/* Returns: (transfer full): the numbers of the groups of rank 0, whose blocks are @stride apart. */
static char *
groups_with_stride (const TuttiTeam *team, const char *algo, uint64_t stride)
{
  TuttiBlock blocks[4];
  const TuttiCall call = { TUTTI_REDUCESCATTERV, .n_ranks = 4, .sends = blocks, .n_sends = 4 };
  const TuttiLimits limits = { TUTTI_DEFAULT_BUFFER, FALSE, TUTTI_FOR_NCCL };
  TuttiChoice choice = tutti_choice_open ();
  g_autoptr (GError) error = NULL;
  GString *groups = g_string_new (NULL);

  for (int i = 0; i < 4; i++)
    blocks[i] = (TuttiBlock){ i, i * stride, 100 + i };
  choice.algo = g_intern_string (algo);

  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (team, &call, &choice, limits, &error);
  g_autoptr (TuttiSchedule) lowered = recipe != NULL ? tutti_lower (recipe, &call, &error) : NULL;
  assert_no_error (error);
  for (uint64_t index = 0; index < tutti_schedule_writer (lowered)->n_loops; index++) {
    const TuttiLoop *loop = tutti_schedule_loop (lowered, index, &error);
    assert_no_error (error);
    for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++)
      if (op->launch == TUTTI_GROUP_LAUNCH)
        g_string_append_printf (groups, "%u in %" G_GUINT64_FORMAT ", ", op->n_launched, op->tag);
  }
  return g_string_free (groups, FALSE);
}

/* Displacements are each rank's own, and blocks that are only read may overlap. */
static void
test_rounds_do_not_depend_on_displacements (void **state G_GNUC_UNUSED)
{
  const char *const algorithms[] = { "ring", "nhr", "mesh", "rhd", "pipeline", "ordered" };
  g_autoptr (TuttiCluster) cluster = tutti_cluster_of_hosts (2, 2, NULL);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, (TuttiShape){ 4, 1 }, 0);

  for (size_t i = 0; i < G_N_ELEMENTS (algorithms); i++) {
    g_autofree char *apart = groups_with_stride (team, algorithms[i], 200);
    g_autofree char *overlapping = groups_with_stride (team, algorithms[i], 10);
    assert_string_equal (overlapping, apart);
  }
}

static void
test_deterministic_sums_are_in_rank_order (void **state G_GNUC_UNUSED)
{
  const TuttiOperator operators[] = { TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_REDUCESCATTER,
                                      TUTTI_REDUCESCATTERV };
  const char *algorithms[] = { NULL, "ordered", "mesh-oneshot" };
  g_autoptr (GRand) random = g_rand_new_with_seed (3);

  for (int i = 0; i < 300; i++) {
    const int n_ranks = g_rand_int_range (random, 1, 13);
    Case c = random_case (random, n_ranks, n_ranks, operators[i % 4]);
    c.choice.algo = algorithms[i % 3];
    c.buffer_bytes = c.request.bytes / 2 + 1000;
    c.deterministic = TRUE;
    check_case (&c, NULL);
    c.choice.algo = "ring";
    assert_false (check_case (&c, "cannot be deterministic"));
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_every_algorithm_and_operator_on_1_to_33_ranks),
    cmocka_unit_test (test_random_compositions),
    cmocka_unit_test (test_ranks_need_not_all_be_in_place),
    cmocka_unit_test (test_rounds_do_not_depend_on_displacements),
    cmocka_unit_test (test_deterministic_sums_are_in_rank_order),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
