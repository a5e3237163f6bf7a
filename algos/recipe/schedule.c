/* What a finished recipe gives. */
#include "algos/recipe/algorithm.h"

void
tutti_recipe_free (TuttiRecipe *recipe)
{
  if (recipe == NULL)
    return;
  tutti_recipe_free (recipe->inner);
  g_free (recipe->state);
  g_free (recipe);
}

TuttiSchedule *
tutti_recipe_reduced_schedule (const TuttiRecipe *recipe, const TuttiCall *call,
                               const TuttiReducedForm *reduced)
{
  TuttiWriter writer = {
    .reduced = reduced,
    .n_loops = recipe->n_loops,
    .window = recipe->window,
    .scratch_count = recipe->scratch_bytes / tutti_dtype_size (call->dtype),
  };

  recipe->algorithm->start (recipe, call, &writer);
  if (reduced != NULL)
    writer.n_loops -= reduced->skipped_loops;
  writer.window = (int) tutti_reduced_span (reduced, writer.n_loops, writer.window);
  return tutti_schedule_new (call, &writer);
}

TuttiSchedule *
tutti_recipe_schedule (const TuttiRecipe *recipe, const TuttiCall *call)
{
  return tutti_recipe_reduced_schedule (recipe, call, NULL);
}

double
tutti_recipe_estimate (const TuttiRecipe *recipe, const TuttiCall *call)
{
  if (recipe->algorithm->estimate == NULL)
    return INFINITY;
  return recipe->costs.fast_launch + recipe->algorithm->estimate (recipe, call);
}

TuttiSymmetry
tutti_recipe_symmetry (const TuttiRecipe *recipe, const TuttiCall *call)
{
  TuttiSymmetry symmetry = { 0 };

  if (recipe->algorithm->symmetry != NULL)
    recipe->algorithm->symmetry (recipe, call, &symmetry);
  return symmetry;
}
