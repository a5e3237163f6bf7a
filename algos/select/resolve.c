#include "algos/select/resolve.h"

#include "algos/registry/registry.h"
#include "algos/select/file.h"
#include "algos/vendor/vendor.h"

gboolean
tutti_algorithm_resolve (TuttiChoice *choice, TuttiOperator op, TuttiAlgorithmSpec *spec,
                         GError **error)
{
  if (!tutti_user_names_file (choice->algo)) {
    choice->digest = NULL;
    return tutti_registry_find (choice->algo, op, &tutti_vendor, spec, error);
  }
  *spec = (TuttiAlgorithmSpec){ .algorithm = tutti_user_load (choice, error) };
  return spec->algorithm != NULL &&
         tutti_check_operator (choice->algo, spec->algorithm->operators, op, error);
}

TuttiRecipe *
tutti_recipe_named (const TuttiTeam *team, const TuttiCall *call, const TuttiChoice *choice,
                    TuttiLimits limits, GError **error)
{
  TuttiChoice resolved = *choice;
  TuttiAlgorithmSpec spec;

  if (!tutti_algorithm_resolve (&resolved, call->op, &spec, error))
    return NULL;

  g_autoptr (TuttiRecipe) recipe =
      tutti_algorithm_prepare (&spec, team, call, &resolved, limits, error);
  if (recipe == NULL || (resolved.digest != NULL && !tutti_user_prove (recipe, call, error)))
    return NULL;
  if (limits.target == TUTTI_FOR_HCCL && spec.algorithm != &tutti_vendor)
    tutti_hccl_charge (recipe, call);
  return g_steal_pointer (&recipe);
}
