/* An algorithm is what --algo names: a template over all ranks, an executor over templates, or a
 * user's file. It turns a choice into a recipe, and a recipe into each rank's schedule. */
#pragma once

#include "algos/recipe/recipe.h"

#define TUTTI_MAX_LOOPS ((uint64_t) 1 << 20)
/* The longest loop of the engines CCU and AIV: their largest transfer. */
#define TUTTI_ENGINE_LOOP_BYTES ((uint64_t) 256 << 20)
#define TUTTI_MAX_SEARCHED_VALUES 16

typedef struct {
  const char *name, *summary;
  double default_value, least, most; /* with a usual value of NAN it may stay unset */
  gboolean integer;
  unsigned operators; /* those for which it matters; 0 is all */
  int n_searched;     /* the values that `tune` tries */
  double searched[TUTTI_MAX_SEARCHED_VALUES];
} TuttiParameter;

struct TuttiAlgorithm {
  const char *name, *summary;
  unsigned operators;
  int min_templates, max_templates; /* between the braces */
  gboolean has_split;
  gboolean in_rank_order;   /* so that it serves strict determinism */
  gboolean bits_may_differ; /* between the ranks of an allreduce: the order is another's design */
  int n_parameters;
  const TuttiParameter *parameters;

  /* Gets a recipe with its team, limits, length and choice, in which only the split and the
   * templates may be open. Fills in those, calls tutti_recipe_size_loops(), and sets scratch_bytes,
   * and the window if it is not 1. */
  gboolean (*prepare) (TuttiRecipe *recipe, const TuttiCall *call, GError **error);
  /* Sets the writer's write, state and free_state; the rest comes filled in from the recipe. */
  void (*start) (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer);
  /* Seconds, without the launch. NULL for an algorithm that `auto` does not consider. */
  double (*estimate) (const TuttiRecipe *recipe, const TuttiCall *call);
  /* Fills in a zeroed @symmetry. An algorithm that has this must heed the writer's reduced schedule
   * as far as it claims symmetry. May be NULL. */
  void (*symmetry) (const TuttiRecipe *recipe, const TuttiCall *call, TuttiSymmetry *symmetry);
  const TuttiTemplate *template; /* if it is one template over all ranks */
  const void *data;
};

/* An algorithm with its templates: what a text such as "parallel{mesh,nhr}" stands for. */
typedef struct {
  const TuttiAlgorithm *algorithm;
  const TuttiTemplate *templates[TUTTI_MAX_LEVELS];
  int n_templates; /* 0 leaves them to the algorithm */
} TuttiAlgorithmSpec;

/* Returns: the interned text of such a thing. */
const char *tutti_algorithm_spell (const TuttiAlgorithm *algorithm,
                                   const TuttiTemplate *const *templates, int n_templates);

/* Returns: (transfer full): the recipe of @spec, with the settings of @choice, for a checked @call.
 */
TuttiRecipe *tutti_algorithm_prepare (const TuttiAlgorithmSpec *spec, const TuttiTeam *team,
                                      const TuttiCall *call, const TuttiChoice *choice,
                                      TuttiLimits limits, GError **error);

/* Sets loop_length, loop_bytes and n_loops. @capacity is the most of recipe->length that the
 * algorithm can take in one loop, or UINT64_MAX; the choice and the engine may allow less. Refuses
 * a capacity of 0 as a scratch that is too small. */
gboolean tutti_recipe_size_loops (TuttiRecipe *recipe, const TuttiCall *call, uint64_t capacity,
                                  GError **error);
