/* One template over all ranks. Loops follow one another, except where the template passes data
 * along a chain or a deep tree. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"

/* Returns: how many consecutive ranks each node holds, or all of them if that varies. */
static int
ranks_per_node (const TuttiTeam *team)
{
  const TuttiLayout *layout =
      tutti_team_survey (team, TUTTI_MATCHER_MULTILEVEL, 2, FALSE, NULL)->layout;

  return layout->is_grid && layout->is_in_order ? layout->levels[0].widest : team->size;
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiTemplate *template = recipe->algorithm->data;
  const double rings = tutti_choice_get (&recipe->choice, "rings");
  TuttiStaging staging = { .n_parts = 1, .overlaps = template->depth != NULL };
  TuttiCourse *course = &staging.courses[0];

  recipe->templates[recipe->n_templates++] = template;
  if (!tutti_staged_course (recipe, call, FALSE, course, error))
    return FALSE;
  if (template == &tutti_ring) {
    course->rings = (int) rings;
    course->per_node = ranks_per_node (recipe->team);
  }
  return tutti_staged_prepare (recipe, call, &staging, error);
}

static const TuttiParameter rings = {
  "rings",         "how many rings run at once, over different links",
  .usual = 1,      .least = 1,
  .most = 64,      .integer = TRUE,
  .n_searched = 6, .searched = { 1, 2, 4, 6, 8, 16 },
};

#define SINGLE(template, ...)                                                                      \
  {                                                                                                \
    .prepare = prepare, .start = tutti_staged_start, .estimate = tutti_staged_estimate,            \
    .symmetry = tutti_staged_symmetry, .data = &(template), __VA_ARGS__                            \
  }
#define WITH_BARRIER (TUTTI_STAGED_OPERATORS | TUTTI_OPERATOR_BIT (TUTTI_BARRIER))

const TuttiAlgorithm tutti_single_mesh =
    SINGLE (tutti_mesh, .name = "mesh", .operators = WITH_BARRIER,
            .summary = "two-shot: each slice straight to its owner, and back");
const TuttiAlgorithm tutti_single_mesh_oneshot =
    SINGLE (tutti_mesh_oneshot, .name = "mesh-oneshot", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "the whole vector straight to everyone", .in_rank_order = TRUE);
const TuttiAlgorithm tutti_single_ordered =
    SINGLE (tutti_ordered, .name = "ordered", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "two-shot, with every sum taken in rank order", .in_rank_order = TRUE);
const TuttiAlgorithm tutti_single_ring =
    SINGLE (tutti_ring, .name = "ring", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "one ring, or several at once", .n_parameters = 1, .parameters = &rings);
const TuttiAlgorithm tutti_single_nhr =
    SINGLE (tutti_nhr, .name = "nhr", .operators = WITH_BARRIER,
            .summary = "nonuniform hierarchical ring: log2 rounds for any rank count");
const TuttiAlgorithm tutti_single_bruck =
    SINGLE (tutti_bruck, .name = "bruck", .operators = WITH_BARRIER,
            .summary = "nonuniform Bruck (NB), the mirror image of nhr");
const TuttiAlgorithm tutti_single_rhd =
    SINGLE (tutti_rhd, .name = "rhd", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "recursive halving and doubling");
const TuttiAlgorithm tutti_single_doubling =
    SINGLE (tutti_doubling, .name = "doubling", .operators = TUTTI_OPERATOR_BIT (TUTTI_ALLREDUCE),
            .summary = "recursive doubling of the whole vector");
const TuttiAlgorithm tutti_single_pairwise =
    SINGLE (tutti_pairwise, .name = "pairwise", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "each slice straight to its owner, one peer at a time");
const TuttiAlgorithm tutti_single_tree =
    SINGLE (tutti_tree, .name = "tree", .operators = WITH_BARRIER, .summary = "binomial tree");
const TuttiAlgorithm tutti_single_double_tree =
    SINGLE (tutti_double_tree, .name = "double-tree", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "two binary trees, with loops in flight");
const TuttiAlgorithm tutti_single_chain =
    SINGLE (tutti_chain, .name = "chain", .operators = TUTTI_STAGED_OPERATORS,
            .summary = "a line from the root, with loops in flight");
