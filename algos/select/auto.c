#include "algos/select/auto.h"

#include "algos/alltoall/alltoall.h"
#include "algos/executors/executors.h"
#include "algos/registry/registry.h"
#include "algos/synth/synth.h"
#include "algos/templates/template.h"
#include "base/core/error.h"

#include <string.h>

/* More loops or a second part must gain this much to be worth their operations. */
#define MIN_GAIN 1.01
/* Estimates of rounds see no packing, and take overlap for granted. */
#define MIN_GAIN_OVER_LIBRARY 1.5

enum { MAX_PEERS = 128, MAX_LOOPS = 512, MAX_COMBINATIONS = 4096, MIN_LOOP_BYTES = 4096 };

typedef struct {
  const TuttiTeam *team;
  const TuttiCall *call;
  const TuttiChoice *wanted;
  TuttiLimits limits;
  GArray *candidates;
  GError *refusal; /* the first */
} Search;

/* A choice that is wrong in itself is refused later. */
gboolean
tutti_choice_takes_split (const TuttiChoice *choice, TuttiOperator op, TuttiLimits limits)
{
  TuttiChoice named = *choice;
  TuttiAlgorithmSpec spec;

  if (tutti_choice_is_auto (choice))
    return tutti_pipeline.operators & TUTTI_OPERATOR_BIT (op) &&
           !(limits.deterministic && tutti_operator_reduces (op));
  return !tutti_algorithm_resolve (&named, op, &spec, NULL) || spec.algorithm->has_split;
}

typedef struct {
  TuttiCandidate candidate;
  uint64_t n_loops;
} Estimate;

static gboolean
try_choice (Search *search, const TuttiChoice *choice, Estimate *tried)
{
  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_named (search->team, search->call, choice, search->limits,
                          search->refusal == NULL ? &search->refusal : NULL);
  if (recipe == NULL)
    return FALSE;

  const double seconds = recipe->algorithm->estimate != NULL
                             ? recipe->algorithm->estimate (recipe, search->call)
                             : INFINITY;
  *tried = (Estimate){ { recipe->choice, seconds }, recipe->n_loops };
  return TRUE;
}

static gboolean
improve (Search *search, Estimate *best, const TuttiChoice *choice)
{
  Estimate tried;

  if (!try_choice (search, choice, &tried) ||
      !(tried.candidate.seconds * MIN_GAIN < best->candidate.seconds))
    return FALSE;
  *best = tried;
  return TRUE;
}

/* Halves the loop while that helps, or may yet by fitting a cache. Powers of two let one choice
 * serve a range of sizes. */
static void
choose_loop (Search *search, Estimate *best)
{
  const uint64_t longest = tutti_call_bytes (search->call) / MAX (best->n_loops, 1);
  const gboolean has_caches = search->team->cluster->host.n_caches > 0;
  TuttiChoice choice = best->candidate.choice;
  uint64_t n_loops = best->n_loops;

  if (search->wanted->loop_bytes > 0 || longest <= MIN_LOOP_BYTES ||
      tutti_operator_hides_size (search->call->op))
    return;
  choice.loop_bytes = (uint64_t) 1 << (g_bit_storage (longest * 2 / 3) - 1);
  for (; choice.loop_bytes >= MIN_LOOP_BYTES && 2 * n_loops <= MAX_LOOPS; choice.loop_bytes /= 2) {
    if (improve (search, best, &choice))
      n_loops = best->n_loops;
    else if (has_caches)
      n_loops *= 2;
    else
      break;
  }
}

/* Under fences no rule gives the split, so it is found by steps of shrinking size. */
static void
choose_fenced_split (Search *search, Estimate *best)
{
  for (int steps = 4; steps <= 256; steps *= 2) {
    const double centre = best->candidate.choice.split;
    for (int side = -1; side <= 1; side += 2) {
      TuttiChoice choice = best->candidate.choice;
      choice.split = centre + (double) side / steps;
      if (choice.split >= 0 && choice.split <= 1)
        improve (search, best, &choice);
    }
  }
}

static void
add_candidate (Search *search, const TuttiAlgorithm *algorithm, const TuttiChoice *choice)
{
  Estimate best, single;

  if (!try_choice (search, choice, &best))
    return;
  if (algorithm == &tutti_parallel && isnan (choice->split))
    choose_fenced_split (search, &best);
  choose_loop (search, &best);

  TuttiChoice unsplit = *choice;
  unsplit.split = 1;
  if (isnan (choice->split) && best.candidate.choice.split < 1 &&
      try_choice (search, &unsplit, &single)) {
    choose_loop (search, &single);
    if (single.candidate.seconds < best.candidate.seconds * MIN_GAIN)
      best = single;
  }
  g_array_append_val (search->candidates, best.candidate);
}

/* Adds a candidate for each combination of the parameters from @index on that are left open. */
static void
vary_parameters (Search *search, const TuttiAlgorithm *algorithm, const TuttiChoice *choice,
                 int index)
{
  if (index == algorithm->n_parameters) {
    if (search->candidates->len < MAX_COMBINATIONS)
      add_candidate (search, algorithm, choice);
    return;
  }

  const TuttiParameter *parameter = &algorithm->parameters[index];
  const gboolean matters =
      parameter->operators == 0 || parameter->operators & TUTTI_OPERATOR_BIT (search->call->op);
  if (!matters || parameter->n_searched == 0 ||
      !isnan (tutti_choice_get (choice, parameter->name))) {
    vary_parameters (search, algorithm, choice, index + 1);
    return;
  }
  for (int i = 0; i < parameter->n_searched && search->candidates->len < MAX_COMBINATIONS; i++) {
    TuttiChoice varied = *choice;
    tutti_choice_set (&varied, parameter->name, parameter->searched[i]);
    vary_parameters (search, algorithm, &varied, index + 1);
  }
}

static void
add_spelled (Search *search, const TuttiAlgorithm *algorithm, const TuttiTemplate *const *templates,
             int n_templates)
{
  TuttiChoice choice = *search->wanted;

  choice.algo = tutti_algorithm_spell (algorithm, templates, n_templates);
  vary_parameters (search, algorithm, &choice, 0);
}

/* The templates that can win on a level, each list ending with NULL. Only the last level can do
 * better than reduce-scatter and all-gather. */
static const TuttiTemplate *const *
templates_worth_trying (TuttiOperator op, gboolean last, int size)
{
  static const TuttiTemplate *const alone[] = { &tutti_mesh, NULL };
  static const TuttiTemplate *const sliced[] = { &tutti_mesh, &tutti_nhr, &tutti_ring, NULL };
  static const TuttiTemplate *const to_all[] = {
    &tutti_nhr,          &tutti_mesh,        &tutti_ring, &tutti_doubling,
    &tutti_mesh_oneshot, &tutti_double_tree, NULL
  };
  static const TuttiTemplate *const rooted[] = { &tutti_chain, &tutti_double_tree,
                                                 &tutti_tree,  &tutti_mesh_oneshot,
                                                 &tutti_mesh,  &tutti_nhr,
                                                 NULL };

  if (size == 1)
    return alone;
  if (last && op == TUTTI_ALLREDUCE)
    return to_all;
  return last && (op == TUTTI_REDUCE || op == TUTTI_BROADCAST) ? rooted : sliced;
}

/* Estimates do not see what a connection to every member costs a real rank. */
static gboolean
suits_size (const TuttiTemplate *template, int size)
{
  return size <= MAX_PEERS || !template->writes_own_slice_only;
}

static void
vary_templates (Search *search, const TuttiAlgorithm *algorithm, const TuttiLayout *layout,
                const TuttiTemplate **templates, int level)
{
  if (level >= layout->n_levels || level >= TUTTI_MAX_LEVELS) {
    add_spelled (search, algorithm, templates, level);
    return;
  }
  for (const TuttiTemplate *const *template = templates_worth_trying (
           search->call->op, level == layout->n_levels - 1, layout->levels[level].widest);
       *template != NULL; template ++) {
    templates[level] = *template;
    if (suits_size (*template, layout->levels[level].widest))
      vary_templates (search, algorithm, layout, templates, level + 1);
  }
}

static void
add_layered (Search *search, const TuttiAlgorithm *algorithm)
{
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS];

  for (int n_levels = 2; n_levels <= TUTTI_MAX_LEVELS; n_levels++) {
    const TuttiLevelProfile *profile =
        tutti_team_profile (search->team, search->wanted->matcher, n_levels, FALSE, NULL);
    if (profile == NULL)
      continue;
    /* A third level is worth trying only if it cuts one of the two in earnest. */
    const TuttiLevel *levels = profile->layout->levels;
    const gboolean cuts_first =
        levels[0].widest > 1 &&
        levels[0].n_groups >
            tutti_team_profile (search->team, search->wanted->matcher, 2, FALSE, NULL)
                ->layout->levels[0]
                .n_groups;
    if (n_levels == 2 || cuts_first || (levels[1].widest > 1 && levels[2].widest > 1))
      vary_templates (search, algorithm, profile->layout, templates, 0);
  }
}

/* `parallel` and `concurrent` by name alone are HCCL's, with its templates. */
static void
add_algorithm (Search *search, const TuttiAlgorithm *algorithm)
{
  TuttiChoice choice = *search->wanted;

  choice.algo = algorithm->name;
  if (algorithm == &tutti_sequence || algorithm == &tutti_pipeline)
    add_layered (search, algorithm);
  else
    vary_parameters (search, algorithm, &choice, 0);
}

static gboolean
is_worth_trying (const Search *search, const TuttiAlgorithm *algorithm)
{
  const TuttiOperator op = search->call->op;

  if (!(algorithm->operators & TUTTI_OPERATOR_BIT (op)) || algorithm == &tutti_synth)
    return FALSE;
  if (tutti_operator_hides_size (op))
    return algorithm == &tutti_exchange_mesh;
  if (search->limits.deterministic && tutti_operator_reduces (op))
    return algorithm->in_rank_order;
  /* Whoever gives a split means an algorithm that has one, if the operator has any. */
  if (!isnan (search->wanted->split) && tutti_pipeline.operators & TUTTI_OPERATOR_BIT (op))
    return algorithm->has_split;
  if (algorithm->template != NULL)
    return suits_size (algorithm->template, search->team->size);
  /* A pipeline of one loop is a sequence without its fences. */
  return algorithm != &tutti_sequence;
}

static void
add_everything (Search *search)
{
  for (const TuttiAlgorithm *const *algorithm = tutti_algorithms (); *algorithm != NULL;
       algorithm++)
    if (is_worth_trying (search, *algorithm))
      add_algorithm (search, *algorithm);
}

static void
add_named (Search *search)
{
  g_autoptr (TuttiRecipe) recipe = tutti_recipe_named (search->team, search->call, search->wanted,
                                                       search->limits, &search->refusal);

  if (recipe == NULL)
    return;
  if (recipe->algorithm->max_templates > 0 && strchr (search->wanted->algo, '{') == NULL)
    add_algorithm (search, recipe->algorithm);
  else
    vary_parameters (search, recipe->algorithm, search->wanted, 0);
}

/* Rounded, so that sums in another order do not decide between equals. */
static int
compare_candidates (gconstpointer a, gconstpointer b)
{
  const float left = (float) ((const TuttiCandidate *) a)->seconds,
              right = (float) ((const TuttiCandidate *) b)->seconds;
  return (left > right) - (left < right);
}

void
tutti_candidates_sort (GArray *candidates)
{
  g_array_sort (candidates, compare_candidates); /* stable */
}

GArray *
tutti_candidates (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *wanted,
                  TuttiLimits limits, GError **error)
{
  g_autoptr (GArray) candidates = g_array_new (FALSE, FALSE, sizeof (TuttiCandidate));
  Search search = { team, call, wanted, limits, candidates, NULL };

  if (tutti_choice_is_auto (wanted))
    add_everything (&search);
  else
    add_named (&search);
  if (candidates->len == 0) {
    g_propagate_error (error, search.refusal);
    return NULL;
  }
  g_clear_error (&search.refusal);
  tutti_candidates_sort (candidates);
  return g_steal_pointer (&candidates);
}

gboolean
tutti_library_may_serve (const TuttiChoice *wanted, TuttiOperator op, TuttiLimits limits)
{
  return limits.target != TUTTI_FOR_TUTTI && tutti_choice_is_auto (wanted) &&
         isnan (wanted->split) && wanted->loop_bytes == 0 && wanted->n_settings == 0 &&
         wanted->matcher == TUTTI_MATCHER_DEFAULT && wanted->engine < TUTTI_ENGINE_ROUNDS &&
         !(limits.deterministic && tutti_operator_reduces (op));
}

static TuttiRecipe *
best_of_own (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *wanted,
             TuttiLimits limits, GError **error)
{
  g_autoptr (GArray) candidates = tutti_candidates (team, call, wanted, limits, error);

  if (candidates == NULL)
    return NULL;
  return tutti_recipe_named (team, call, &g_array_index (candidates, TuttiCandidate, 0).choice,
                             limits, error);
}

TuttiRecipe *
tutti_recipe_new (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *wanted,
                  TuttiLimits limits, GError **error)
{
  if (!tutti_call_check (call, error))
    return NULL;
  if (!tutti_choice_is_auto (wanted))
    return tutti_recipe_named (team, call, wanted, limits, error);
  if (!tutti_library_may_serve (wanted, call->op, limits) ||
      team->cluster->library == TUTTI_LIBRARY_NONE ||
      (wanted->algo != NULL && !tutti_target_is_gpu (limits.target)))
    return best_of_own (team, call, wanted, limits, error);

  const TuttiChoice vendor = tutti_choice_vendor (wanted->engine);
  g_autoptr (TuttiRecipe) theirs = tutti_recipe_named (team, call, &vendor, limits, error);
  if (theirs == NULL || wanted->algo == NULL || tutti_operator_hides_size (call->op))
    return g_steal_pointer (&theirs);

  g_autoptr (TuttiRecipe) ours = best_of_own (team, call, wanted, limits, NULL);
  if (ours != NULL && tutti_recipe_estimate (ours, call) * MIN_GAIN_OVER_LIBRARY <
                          tutti_recipe_estimate (theirs, call))
    return g_steal_pointer (&ours);
  return g_steal_pointer (&theirs);
}
