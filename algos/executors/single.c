/* One template over all ranks. Loops follow one another, except where the template passes data
 * along a chain or a deep tree. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"

/* Returns: how many consecutive ranks each node holds, or all of them if that varies. */
static int
ranks_per_node (const TuttiTeam *team)
{
  const TuttiLayout *layout =
      tutti_team_profile (team, TUTTI_MATCHER_MULTILEVEL, 2, FALSE, NULL)->layout;

  return layout->is_grid && layout->is_in_order ? layout->levels[0].widest : team->size;
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiTemplate *template = recipe->algorithm->template;
  const double rings = tutti_choice_get (&recipe->choice, "rings");
  TuttiStaging staging = { .n_parts = 1, .overlaps = template->depth != NULL };
  TuttiStageList *list = &staging.lists[0];

  recipe->templates[recipe->n_templates++] = template;
  if (!tutti_staged_list (recipe, call, FALSE, list, error))
    return FALSE;
  if (template == &tutti_ring) {
    list->rings = (int) rings;
    list->per_node = ranks_per_node (recipe->team);
  }
  return tutti_staged_prepare (recipe, call, &staging, error);
}

static const TuttiParameter rings = {
  "rings",
  "how many rings run at once, over different links",
  .default_value = 1,
  .least = 1,
  .most = 64,
  .integer = TRUE,
  .n_searched = 6,
  .searched = { 1, 2, 4, 6, 8, 16 },
};

TuttiAlgorithm
tutti_single_algorithm (const TuttiTemplate *template)
{
  const unsigned barrier =
      template->phases[TUTTI_PHASE_BARRIER] != NULL ? TUTTI_OPERATOR_BIT (TUTTI_BARRIER) : 0;

  return (TuttiAlgorithm){
    .name = template->name,
    .summary = template->summary,
    .operators = template->is_for_all_reduce ? TUTTI_OPERATOR_BIT (TUTTI_ALLREDUCE)
                                             : TUTTI_STAGED_OPERATORS | barrier,
    .in_rank_order = template->in_rank_order,
    .n_parameters = template == &tutti_ring,
    .parameters = &rings,
    .prepare = prepare,
    TUTTI_STAGED_METHODS,
    .template = template,
  };
}
