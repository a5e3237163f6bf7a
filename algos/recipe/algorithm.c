#include "algos/recipe/algorithm.h"
#include "algos/channels/sends.h"
#include "algos/templates/template.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "topologies/groups/profile.h"

const char *const tutti_target_names[] = { "tutti", "nccl", "rccl", "hccl", NULL };

TuttiTarget
tutti_target_of (const TuttiCluster *cluster)
{
  static const TuttiTarget targets[] = { [TUTTI_LIBRARY_NONE] = TUTTI_FOR_TUTTI,
                                         [TUTTI_LIBRARY_NCCL] = TUTTI_FOR_NCCL,
                                         [TUTTI_LIBRARY_RCCL] = TUTTI_FOR_RCCL,
                                         [TUTTI_LIBRARY_HCCL] = TUTTI_FOR_HCCL };
  return targets[cluster->library];
}

gboolean
tutti_recipe_size_loops (TuttiRecipe *recipe, const TuttiCall *call, uint64_t capacity,
                         GError **error)
{
  const size_t element_size = tutti_dtype_size (call->dtype);
  const uint64_t bytes_an_element = element_size * tutti_call_blocks_a_loop (call);

  if (capacity == 0 && recipe->length > 0)
    return tutti_refuse (error,
                         "a scratch of %" G_GUINT64_FORMAT
                         " bytes is too small for %s on %d ranks; raise the buffer size",
                         recipe->limits.buffer_bytes, recipe->algorithm->name, call->n_ranks);
  if (recipe->choice.engine == TUTTI_ENGINE_CCU || recipe->choice.engine == TUTTI_ENGINE_AIV)
    capacity = MIN (capacity, TUTTI_ENGINE_LOOP_BYTES / element_size);
  if (recipe->choice.loop_bytes > 0)
    capacity = MIN (capacity, recipe->choice.loop_bytes / bytes_an_element);

  const uint64_t unbounded = TUTTI_MAX_BYTES / element_size;
  recipe->loop_length = CLAMP (capacity, 1, unbounded);
  recipe->loop_bytes = recipe->loop_length < TUTTI_MAX_BYTES / bytes_an_element
                           ? recipe->loop_length * bytes_an_element
                           : tutti_call_bytes (call);
  recipe->n_loops =
      call->op == TUTTI_BARRIER ? 1 : tutti_ceil_div (recipe->length, recipe->loop_length);
  if (recipe->n_loops > TUTTI_MAX_LOOPS)
    return tutti_refuse (error,
                         "loops of %" G_GUINT64_FORMAT " bytes make %" G_GUINT64_FORMAT
                         " loops, and the limit is %" G_GUINT64_FORMAT
                         "; raise the loop size or the buffer size",
                         recipe->loop_bytes, recipe->n_loops, TUTTI_MAX_LOOPS);
  return TRUE;
}

static gboolean
check_setting (const TuttiAlgorithm *algorithm, TuttiSetting setting, GError **error)
{
  const char *names[TUTTI_MAX_PARAMETERS + 1] = { NULL };

  if (algorithm->n_parameters == 0)
    return tutti_refuse (error, "%s has no parameters, so none called \"%.64s\"", algorithm->name,
                         setting.name);
  for (int i = 0; i < algorithm->n_parameters; i++)
    names[i] = algorithm->parameters[i].name;
  const int index = tutti_names_find (names, setting.name, "parameter", error);
  if (index < 0)
    return FALSE;

  const TuttiParameter *parameter = &algorithm->parameters[index];
  if (!(setting.value >= parameter->least && setting.value <= parameter->most) ||
      (parameter->integer && setting.value != floor (setting.value)))
    return tutti_refuse (error, "the parameter %s of %s must be a %s from %g to %g, not %g",
                         parameter->name, algorithm->name,
                         parameter->integer ? "whole number" : "number", parameter->least,
                         parameter->most, setting.value);
  return TRUE;
}

/* Lists every parameter, in the algorithm's order and spelling. */
static gboolean
settle_parameters (TuttiRecipe *recipe, GError **error)
{
  const TuttiAlgorithm *algorithm = recipe->algorithm;
  const TuttiChoice given = recipe->choice;

  for (int i = 0; i < given.n_settings; i++)
    if (!check_setting (algorithm, given.settings[i], error))
      return FALSE;
  recipe->choice.n_settings = 0;
  for (int i = 0; i < algorithm->n_parameters; i++) {
    const TuttiParameter *parameter = &algorithm->parameters[i];
    const double value = tutti_choice_get (&given, parameter->name);
    if (!isnan (value) || !isnan (parameter->default_value))
      tutti_choice_set (&recipe->choice, parameter->name,
                        isnan (value) ? parameter->default_value : value);
  }
  return TRUE;
}

/* A round is one call of the library's sends and receives, and pays what such a call does. */
static TuttiCosts
costs_of_rounds (const TuttiTeam *team)
{
  const TuttiCluster *cluster = team->cluster;
  const TuttiCosts *device = &cluster->device.costs[TUTTI_ENGINE_ROUNDS];
  const TuttiMethod *p2p = &cluster->vendor.methods[TUTTI_METHOD_P2P];
  TuttiCosts costs = { .floor = device->floor,
                       .reduce = device->reduce,
                       .copy = device->copy,
                       .inside = p2p->inside,
                       .between = p2p->between,
                       .group = device->launch + p2p->launch,
                       .per_peer = p2p->per_peer,
                       .per_far_peer = p2p->proxy,
                       .kernel = device->launch };

  tutti_nccl_share_channels (team, &costs);
  return costs;
}

/* A GPU has no AICPU, which is the engine of any plan that was made with no library in mind. */
static TuttiEngineKind
settle_engine (const TuttiRecipe *recipe)
{
  const TuttiEngineKind wanted = recipe->choice.engine;

  if (tutti_target_is_gpu (recipe->limits.target) && wanted <= TUTTI_ENGINE_AICPU)
    return TUTTI_ENGINE_ROUNDS;
  return wanted != TUTTI_ENGINE_DEFAULT ? wanted : recipe->team->cluster->device.engine;
}

static gboolean
settle_choice (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiCluster *cluster = recipe->team->cluster;
  TuttiChoice *choice = &recipe->choice;

  if (choice->matcher == TUTTI_MATCHER_DEFAULT)
    choice->matcher = tutti_matcher_default (cluster);
  choice->engine = settle_engine (recipe);
  recipe->costs = choice->engine == TUTTI_ENGINE_ROUNDS ? costs_of_rounds (recipe->team)
                                                        : cluster->device.costs[choice->engine];
  if (choice->split < 0 || choice->split > 1)
    return tutti_refuse (error, "the split must be from 0 to 1, not %g", choice->split);
  if (!recipe->algorithm->has_split)
    choice->split = NAN;
  if (recipe->limits.deterministic && tutti_operator_reduces (call->op) &&
      !recipe->algorithm->in_rank_order)
    return tutti_refuse (error,
                         "%s does not reduce in rank order, so it cannot be deterministic; use "
                         "ordered, mesh-oneshot or auto",
                         choice->algo);
  return tutti_team_profile (recipe->team, choice->matcher, 1, FALSE, error) != NULL &&
         settle_parameters (recipe, error);
}

const char *
tutti_algorithm_spell (const TuttiAlgorithm *algorithm, const TuttiTemplate *const *templates,
                       int n_templates)
{
  if (algorithm->max_templates == 0)
    return g_intern_string (algorithm->name);

  g_autoptr (GString) text = g_string_new (algorithm->name);
  for (int i = 0; i < n_templates; i++)
    g_string_append (g_string_append_c (text, i == 0 ? '{' : ','), templates[i]->name);
  return g_intern_string (g_string_append_c (text, '}')->str);
}

TuttiRecipe *
tutti_algorithm_prepare (const TuttiAlgorithmSpec *spec, const TuttiTeam *team,
                         const TuttiCall *call, const TuttiChoice *choice, TuttiLimits limits,
                         GError **error)
{
  g_autoptr (TuttiRecipe) recipe = g_new (TuttiRecipe, 1);

  *recipe = (TuttiRecipe){ *choice,
                           .window = 1,
                           .algorithm = spec->algorithm,
                           .team = team,
                           .n_templates = spec->n_templates,
                           .limits = limits,
                           .length = tutti_call_length (call) };
  memcpy (recipe->templates, spec->templates, sizeof recipe->templates);
  recipe->limits.buffer_bytes = MIN (limits.buffer_bytes, TUTTI_MAX_BYTES);
  if (!settle_choice (recipe, call, error) || !recipe->algorithm->prepare (recipe, call, error))
    return NULL;
  /* An algorithm from a file keeps its path as its name. */
  if (choice->digest == NULL)
    recipe->choice.algo =
        tutti_algorithm_spell (recipe->algorithm, recipe->templates, recipe->n_templates);
  if (recipe->name == NULL)
    recipe->name = recipe->choice.algo;
  return g_steal_pointer (&recipe);
}
