/* Gives a plug-in its loops, and turns what it asks for into operations. */
#include "algos/plugin/plugin.h"

#include "algos/templates/template.h"
#include "base/core/arith.h"
#include "base/core/list.h"

#define DEFAULT_SPLIT 0.5

typedef struct {
  TuttiPluginLoop loop; /* first, so that the plug-in's pointer leads here */
  const TuttiRecipe *recipe;
  const TuttiLayout *layout;
  TuttiPlace place;
  double parameters[TUTTI_MAX_PARAMETERS];
  TuttiBufferView view;
  TUTTI_LIST (TuttiOpId) sent; /* by each step of the loop before */
  size_t n_steps;
} Host;

static const int natural_order[TUTTI_MAX_LEVELS] = { 0, 1, 2 };

static TuttiLevelProfile *
profile_of (const TuttiRecipe *recipe, GError **error)
{
  const TuttiPlugin *plugin = recipe->algorithm->data;
  return tutti_team_profile (recipe->team, recipe->choice.matcher, MAX (plugin->levels, 1), TRUE,
                             error);
}

const TuttiLayout *
tutti_plugin_layout (const TuttiRecipe *recipe)
{
  return profile_of (recipe, NULL)->layout;
}

const TuttiRecipe *
tutti_plugin_recipe (const TuttiPluginLoop *loop)
{
  return ((const Host *) loop)->recipe;
}

const TuttiCall *
tutti_plugin_call (const TuttiPluginLoop *loop)
{
  return tutti_builder_call (((const Host *) loop)->view.builder);
}

gboolean
tutti_plugin_prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiPlugin *plugin = recipe->algorithm->data;
  const size_t element_size = tutti_dtype_size (call->dtype);
  const uint64_t received = tutti_operator_reduces (call->op) ? MAX (plugin->landing, 1) : 0;
  const uint64_t weight =
      MAX (1, received + tutti_view_needs_staging (call->op)) * tutti_call_blocks_a_loop (call);
  const uint64_t window = MAX (plugin->loops_in_flight, 1),
                 room = recipe->limits.buffer_bytes / element_size / window;

  if (plugin->has_split && isnan (recipe->choice.split))
    recipe->choice.split = DEFAULT_SPLIT;
  if (profile_of (recipe, error) == NULL ||
      !tutti_recipe_size_loops (recipe, call, room / weight, error))
    return FALSE;

  const uint64_t remainders = 2 * (uint64_t) call->n_ranks;
  const uint64_t needed = weight * tutti_ceil_div (recipe->length, MAX (recipe->n_loops, 1));
  recipe->window = (int) CLAMP (recipe->n_loops, 1, window);
  recipe->scratch_bytes = recipe->window * MIN (room, needed + remainders) * element_size;
  return TRUE;
}

static gboolean
check_span (Host *host, TuttiSpan span)
{
  const uint64_t length = host->view.length;
  const gboolean inside = span.count <= length && span.start <= length - span.count;

  if (!inside)
    tutti_builder_fault (host->view.builder,
                         "%" G_GUINT64_FORMAT " elements from %" G_GUINT64_FORMAT
                         " overrun the loop's %" G_GUINT64_FORMAT,
                         span.count, span.start, length);
  return inside;
}

static gboolean
check_level (Host *host, int level)
{
  const gboolean exists = level >= 0 && level < host->layout->n_levels;

  if (!exists)
    tutti_builder_fault (host->view.builder, "there is no level %d; tutti_plugin.levels is %d",
                         level, host->layout->n_levels);
  return exists;
}

static TuttiStep
step_on (Host *host, int level, TuttiSpan span)
{
  const TuttiPlace *place = &host->place;
  const TuttiSlot slot = { { place->coordinate[0], place->coordinate[1], place->coordinate[2] } };

  return (TuttiStep){
    .view = &host->view,
    .group = { host->layout, level, place->group[level], slot, TUTTI_LANE_NEAREST },
    .partition = tutti_partition_evenly (span, place->size[level]),
    .size = place->size[level],
    .me = place->coordinate[level],
    .root = host->loop.root_index[level],
    .source = TUTTI_NOBODY,
    .rings = 1,
  };
}

/* Runs @phase after the same step of the loop before. */
static void
run_in_turn (Host *host, const TuttiStep *step, TuttiPhase phase)
{
  TuttiBuilder *builder = host->view.builder;
  const TuttiOpId mark = tutti_builder_mark (builder);

  if (host->n_steps == host->sent.length)
    *tutti_list_push (host->sent) = TUTTI_NO_OP;
  TuttiOpId *sent = &host->sent.items[host->n_steps++];
  tutti_builder_gate (builder, *sent);
  tutti_step_run (step, phase);
  tutti_builder_gate (builder, TUTTI_NO_OP);
  if (host->recipe->window > 1 && !tutti_template_streams (step->template, phase))
    *sent = tutti_builder_join_sends (builder, mark);
}

static TuttiSpan
run_phase (TuttiPluginLoop *loop, TuttiPhase phase, const char *name, int level, TuttiSpan span)
{
  Host *host = (Host *) loop;
  g_autoptr (GError) error = NULL;
  const TuttiTemplate *template = tutti_template_find (name != NULL ? name : "", &error);
  TuttiPhase phases[2];

  if (template == NULL)
    tutti_builder_fault (host->view.builder, "%s", error->message);
  if (template == NULL || !check_level (host, level) || !check_span (host, span))
    return (TuttiSpan){ 0, 0 };

  TuttiStep step = step_on (host, level, span);
  step.template = template;
  for (int i = 0, n = tutti_template_phases (template, phase, phases); i < n; i++)
    run_in_turn (host, &step, phases[i]);
  return tutti_partition_slice (&step.partition, step.me);
}

#define DEFINE_PHASE(function, phase)                                                              \
  static TuttiSpan function (TuttiPluginLoop *loop, const char *name, int level, TuttiSpan span)   \
  {                                                                                                \
    return run_phase (loop, phase, name, level, span);                                             \
  }

DEFINE_PHASE (reduce_scatter, TUTTI_PHASE_REDUCE_SCATTER)
DEFINE_PHASE (all_gather, TUTTI_PHASE_ALL_GATHER)
DEFINE_PHASE (all_reduce, TUTTI_PHASE_ALL_REDUCE)
DEFINE_PHASE (scatter, TUTTI_PHASE_SCATTER)
DEFINE_PHASE (gather, TUTTI_PHASE_GATHER)
DEFINE_PHASE (reduce, TUTTI_PHASE_REDUCE)
DEFINE_PHASE (broadcast, TUTTI_PHASE_BROADCAST)

static void
transfer (TuttiPluginLoop *loop, TuttiOpKind kind, int rank, TuttiSpan span)
{
  Host *host = (Host *) loop;
  TuttiBuilder *builder = host->view.builder;
  const TuttiPeer peer = { .rank = rank };

  if (!check_span (host, span))
    return;
  tutti_builder_label (builder, "plug-in");
  if (kind != TUTTI_OP_RECV)
    tutti_view_read (&host->view, span);
  const TuttiRange own = tutti_builder_take_range (builder);
  if (kind == TUTTI_OP_SEND) {
    tutti_builder_send (builder, peer, own);
    return;
  }
  tutti_view_write (&host->view, span);
  if (kind == TUTTI_OP_RECV)
    tutti_builder_recv (builder, peer, tutti_builder_take_range (builder));
  else
    tutti_builder_recv_reduce (builder, peer, tutti_builder_take_range (builder), own);
}

#define DEFINE_TRANSFER(function, kind)                                                            \
  static void function (TuttiPluginLoop *loop, int rank, TuttiSpan span)                           \
  {                                                                                                \
    transfer (loop, kind, rank, span);                                                             \
  }

DEFINE_TRANSFER (send, TUTTI_OP_SEND)
DEFINE_TRANSFER (recv, TUTTI_OP_RECV)
DEFINE_TRANSFER (recv_reduce, TUTTI_OP_RECV_REDUCE)

static void
fence (TuttiPluginLoop *loop)
{
  tutti_builder_fence (((Host *) loop)->view.builder);
}

static int
rank_of (TuttiPluginLoop *loop, int level, int member)
{
  Host *host = (Host *) loop;

  if (!check_level (host, level))
    return -1;
  const TuttiStep step = step_on (host, level, loop->data);
  return tutti_step_peer (&step, member).rank;
}

static TuttiSpan
slice (TuttiSpan span, int n_slices, int index)
{
  return tutti_span_part (span, tutti_mod (index, MAX (n_slices, 1)), MAX (n_slices, 1));
}

static void
write_loop (TuttiBuilder *builder, uint64_t index, void *state)
{
  Host *host = state;
  const TuttiRecipe *recipe = host->recipe;
  const TuttiCall *call = tutti_builder_call (builder);
  const TuttiSpan part =
      tutti_span_part ((TuttiSpan){ 0, recipe->length }, (int) index, (int) recipe->n_loops);
  const uint64_t slot_count =
      recipe->scratch_bytes / tutti_dtype_size (call->dtype) / recipe->window;
  TuttiLoopScratch scratch = { { index % recipe->window * slot_count, slot_count }, 0 };

  host->view = (TuttiBufferView){ builder,       &scratch, host->layout,
                                  natural_order, part,     .whole = recipe->length };
  tutti_view_open (&host->view);
  host->loop.data = (TuttiSpan){ 0, host->view.length };
  if (tutti_view_needs_staging (call->op))
    tutti_view_reserve (&host->view, host->loop.data, FALSE);
  if (index == 0)
    host->sent.length = 0;
  host->n_steps = 0;
  ((const TuttiPlugin *) recipe->algorithm->data)->write_loop (&host->loop);
  tutti_view_close (&host->view);
  host->view.scratch = NULL;
}

static void
free_host (gpointer data)
{
  g_free (((Host *) data)->sent.items);
  g_free (data);
}

void
tutti_plugin_start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  const TuttiLayout *layout = tutti_plugin_layout (recipe);
  const int root = tutti_operator_has_root (call->op) ? call->root : 0;
  const TuttiPlace roots_place = tutti_layout_place (layout, root);
  Host *host = g_new (Host, 1);

  *host = (Host){
    .loop = { tutti_operator_names[call->op], call->rank, call->n_ranks, root,
              .split = recipe->choice.split, host->parameters, reduce_scatter, all_gather,
              all_reduce, scatter, gather, reduce, broadcast, send, recv, recv_reduce, fence,
              rank_of, slice },
    .recipe = recipe,
    .layout = layout,
    .place = tutti_layout_place (layout, call->rank),
  };
  for (int level = 0; level < TUTTI_MAX_LEVELS; level++) {
    host->loop.size[level] = MAX (host->place.size[level], 1);
    host->loop.index[level] = host->place.coordinate[level];
    host->loop.root_index[level] = roots_place.coordinate[level];
  }
  for (int i = 0; i < recipe->choice.n_settings; i++)
    host->parameters[i] = recipe->choice.settings[i].value;
  writer->write = write_loop;
  writer->state = host;
  writer->free_state = free_host;
}
