/* Plays the steps of a traced algorithm as a plug-in would make them. */
#include "algos/plugin/traced.h"

#include "algos/plugin/plugin.h"
#include "base/core/arith.h"
#include "base/core/error.h"

/* Returns: each rank's steps. */
static const GPtrArray *
find_program (const TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiTraced *traced = recipe->algorithm->data;
  const TuttiLayout *layout = tutti_plugin_layout (recipe);
  TuttiTracedCall wanted = { .op = call->op };

  if (tutti_operator_has_root (call->op))
    wanted.root = layout->positions[call->root];
  for (int level = 0; level < layout->n_levels; level++)
    wanted.sizes[level] = layout->levels[level].widest;
  for (int i = 0; i < recipe->choice.n_settings; i++)
    wanted.parameters[i] = recipe->choice.settings[i].value;

  g_autofree char *description = tutti_traced_describe (&traced->plugin, &wanted);
  const GPtrArray *program = g_hash_table_lookup (traced->programs, description);
  if (program == NULL)
    return tutti_refuse_null (error, "%s was not traced for %s; save it again for that call",
                              recipe->choice.algo, description);
  return program;
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  recipe->name = ((const TuttiTraced *) recipe->algorithm->data)->name;
  return tutti_plugin_prepare (recipe, call, error) && find_program (recipe, call, error) != NULL;
}

static TuttiSpan
cut_span (const TuttiTraced *traced, int index, TuttiSpan data)
{
  const TuttiTracedSpan *spans = &g_array_index (traced->spans, TuttiTracedSpan, 0);
  int path[TUTTI_TRACED_MAX_DEPTH], depth = 0;

  for (; index != 0; index = spans[index].parent)
    path[depth++] = index;
  while (depth-- > 0) {
    const TuttiTracedSpan *cut = &spans[path[depth]];
    const uint64_t start = tutti_scale (data.count, cut->first, cut->n_parts);
    data =
        (TuttiSpan){ data.start + start, tutti_scale (data.count, cut->end, cut->n_parts) - start };
  }
  return data;
}

static void
write_loop (TuttiPluginLoop *loop)
{
  const TuttiRecipe *recipe = tutti_plugin_recipe (loop);
  const TuttiLayout *layout = tutti_plugin_layout (recipe);
  const GPtrArray *program = find_program (recipe, tutti_plugin_call (loop), NULL);
  const TuttiPluginTransfer transfers[] = { [TUTTI_TRACED_SEND] = loop->send,
                                            [TUTTI_TRACED_RECV] = loop->recv,
                                            [TUTTI_TRACED_RECV_REDUCE] = loop->recv_reduce };
  const TuttiPluginPhase phases[] = {
    [TUTTI_TRACED_REDUCE_SCATTER] = loop->reduce_scatter,
    [TUTTI_TRACED_ALL_GATHER] = loop->all_gather,
    [TUTTI_TRACED_ALL_REDUCE] = loop->all_reduce,
    [TUTTI_TRACED_SCATTER] = loop->scatter,
    [TUTTI_TRACED_GATHER] = loop->gather,
    [TUTTI_TRACED_REDUCE] = loop->reduce,
    [TUTTI_TRACED_BROADCAST] = loop->broadcast,
  };
  const GArray *steps = program->pdata[layout->positions[loop->rank]];

  for (guint i = 0; i < steps->len; i++) {
    const TuttiTracedStep *step = &g_array_index (steps, TuttiTracedStep, i);
    const TuttiSpan span = cut_span (recipe->algorithm->data, step->span, loop->data);
    if (step->kind == TUTTI_TRACED_FENCE)
      loop->fence (loop);
    else if (step->kind < TUTTI_TRACED_REDUCE_SCATTER)
      transfers[step->kind](loop, layout->ranks[step->target], span);
    else
      phases[step->kind](loop, step->template, step->target, span);
  }
}

TuttiAlgorithm *
tutti_traced_load (const char *path, const char *contents, size_t length G_GNUC_UNUSED,
                   GError **error)
{
  g_autoptr (TuttiTraced) traced = tutti_traced_read (contents, error);

  if (traced == NULL)
    return tutti_fail_at_null (error, "%s: ", path);
  traced->plugin.write_loop = write_loop;

  TuttiAlgorithm *algorithm = tutti_plugin_algorithm (path, &traced->plugin, error);
  if (algorithm != NULL) {
    algorithm->prepare = prepare;
    algorithm->data = g_steal_pointer (&traced);
  }
  return algorithm;
}
