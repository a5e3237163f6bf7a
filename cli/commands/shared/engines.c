#include "cli/commands/shared/engines.h"

#include "algos/rounds/lower.h"
#include "algos/synth/synth.h"
#include "algos/templates/template.h"
#include "cli/output/console.h"

enum { MAX_LEVELS = 2, MAX_AIV_RANKS = 512 };

static gboolean
uses_only_meshes (const TuttiRecipe *recipe)
{
  for (int i = 0; i < recipe->n_templates; i++)
    if (!g_str_has_prefix (recipe->templates[i]->name, "mesh"))
      return FALSE;
  return TRUE;
}

/* Returns: static text, or NULL if there is none. */
static const char *
find_obstacle (const TuttiRecipe *recipe, const TuttiRequest *request)
{
  const gboolean ccu = recipe->choice.engine == TUTTI_ENGINE_CCU;
  const gboolean aiv = recipe->choice.engine == TUTTI_ENGINE_AIV;
  const gboolean reduces = tutti_operator_reduces (request->op);

  if (ccu && reduces && request->redop == TUTTI_PROD)
    return "has no product";
  if (ccu && reduces && tutti_dtype_size (request->dtype) == sizeof (uint64_t))
    return "reduces no 64-bit type";
  if ((ccu || aiv) && recipe->n_templates > MAX_LEVELS)
    return "spans at most two levels";
  if (aiv && request->shape.size > MAX_AIV_RANKS)
    return "serves at most 512 ranks";
  if (aiv && !uses_only_meshes (recipe))
    return "runs only mesh templates";
  return NULL;
}

/* Rounds are priced on the routes that the library picks. */
static void
warn_of_named_paths (const TuttiRecipe *recipe)
{
  static const char note[] = "synth names its paths and streams, and its time holds for a network "
                             "that follows them; `tutti run` leaves the route to the network";

  if (!tutti_recipe_is_lowered (recipe) && tutti_recipe_names_paths (recipe) &&
      tutti_console_is_first_mention (note))
    tutti_note ("%s", note);
}

void
tutti_engine_warn (const TuttiJob *job)
{
  const TuttiRecipe *recipe = job->recipes[0];
  const char *obstacle = find_obstacle (recipe, &job->request);

  warn_of_named_paths (recipe);
  if (obstacle == NULL || !tutti_console_is_first_mention (obstacle))
    return;
  tutti_note ("warning: HCCL's %s engine %s, so HCCL would leave this %s to another; compare "
              "--engine aicpu",
              tutti_engine_names[recipe->choice.engine], obstacle,
              tutti_operator_names[job->request.op]);
}
