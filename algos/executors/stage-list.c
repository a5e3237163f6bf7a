#include "algos/executors/stage-list.h"

#include "base/core/arith.h"

TuttiStageList
tutti_stage_list_new (TuttiOperator op, TuttiLevelProfile *profile,
                      const TuttiTemplate *const *templates)
{
  TuttiStageList list = {
    .op = op, .profile = profile, .order = { 0, 1, 2 }, .rings = 1, .smallest = TUTTI_NOBODY
  };

  for (int level = 0; level < profile->layout->n_levels; level++)
    list.templates[level] = templates[level];
  return list;
}

void
tutti_stage_list_swap_levels (TuttiStageList *list)
{
  list->order[0] = 1;
  list->order[1] = 0;
}

static const TuttiTemplate *
template_at (const TuttiStageList *list, int depth)
{
  return list->templates[list->order[depth]];
}

static const TuttiLevel *
level_at (const TuttiStageList *list, int depth)
{
  return &list->profile->layout->levels[list->order[depth]];
}

static void
add_stage (TuttiStageList *list, TuttiPhase phase, int depth)
{
  list->stages[list->n_stages++] = (TuttiStage){ phase, depth };
}

/* Slices the data down to the last level, does @whole there, and joins the slices again. */
static void
add_round_trip (TuttiStageList *list, TuttiPhase whole)
{
  const int last = list->profile->layout->n_levels - 1;
  TuttiPhase sliced[2], at_last[2];

  tutti_phase_sliced (whole, sliced);
  const int n_at_last = list->as_hccl
                            ? tutti_phase_sliced (whole, at_last)
                            : tutti_template_phases (template_at (list, last), whole, at_last);
  for (int depth = 0; depth < last; depth++)
    add_stage (list, sliced[0], depth);
  for (int i = 0; i < n_at_last; i++)
    add_stage (list, at_last[i], last);
  for (int depth = last - 1; depth >= 0; depth--)
    add_stage (list, sliced[1], depth);
}

/* A member of the last level has links in proportion to its ranks. In a mesh all-reduce it sends
 * 2 (p - 1) / p of the data, or the data just once if the others own all slices. */
static void
find_smallest (TuttiStageList *list)
{
  const TuttiLayout *layout = list->profile->layout;
  const int last = layout->n_levels - 1, p = layout->levels[last].widest;
  int least_size = G_MAXINT, second = G_MAXINT, smallest = TUTTI_NOBODY;

  if (layout->is_grid || p < 3 || template_at (list, last) != &tutti_mesh)
    return;
  for (int member = 0; member < p; member++) {
    const int size = tutti_layout_ranks_under (layout, last, member);
    second = MIN (second, MAX (size, least_size));
    if (size < least_size) {
      least_size = size;
      smallest = member;
    }
  }
  const double even = 2.0 * (p - 1) / p / least_size;
  const double spared = MAX (1.0 / least_size, (2.0 * p - 3) / (p - 1) / second);
  if (spared < even) {
    list->smallest = smallest;
    list->smallest_saves = 1 - spared / even;
  }
}

void
tutti_stage_list_build (TuttiStageList *list)
{
  const int n_levels = list->profile->layout->n_levels;

  list->n_stages = 0;
  switch (list->op) {
  case TUTTI_ALLREDUCE:
    find_smallest (list);
    add_round_trip (list, TUTTI_PHASE_ALL_REDUCE);
    break;
  case TUTTI_REDUCE:
    add_round_trip (list, list->as_hccl ? TUTTI_PHASE_ALL_REDUCE : TUTTI_PHASE_REDUCE);
    break;
  case TUTTI_BROADCAST:
    add_round_trip (list, TUTTI_PHASE_BROADCAST);
    break;
  case TUTTI_ALLGATHER:
  case TUTTI_ALLGATHERV:
    for (int depth = n_levels - 1; depth >= 0; depth--)
      add_stage (list, TUTTI_PHASE_ALL_GATHER, depth);
    break;
  case TUTTI_BARRIER:
    add_stage (list, TUTTI_PHASE_BARRIER, 0);
    break;
  default:
    for (int depth = 0; depth < n_levels; depth++)
      add_stage (list, list->op == TUTTI_SCATTER ? TUTTI_PHASE_SCATTER : TUTTI_PHASE_REDUCE_SCATTER,
                 depth);
  }
}

int
tutti_stage_list_depth (const TuttiStageList *list)
{
  int hops = 0;

  for (const TuttiStage *stage = list->stages; stage < list->stages + list->n_stages; stage++) {
    const TuttiTemplate *template = template_at (list, stage->depth);
    const int size = level_at (list, stage->depth)->widest;
    if (size > 1)
      hops += template->depth != NULL ? template->depth (size) : 1;
  }
  return hops;
}

gboolean
tutti_stage_list_streams (const TuttiStageList *list, int stage)
{
  return tutti_template_streams (template_at (list, list->stages[stage].depth),
                                 list->stages[stage].phase);
}

static gboolean
spares_root_at (const TuttiStageList *list, int depth)
{
  return list->spares_root && list->profile->layout->is_grid && level_at (list, depth)->widest > 1;
}

/* A first level that writes only its own slice leaves the rest in the input for good. */
static gboolean
houses_own_slice_only (const TuttiStageList *list)
{
  return list->op != TUTTI_REDUCE && list->profile->layout->is_grid &&
         template_at (list, 0)->writes_own_slice_only;
}

uint64_t
tutti_stage_list_staging (const TuttiStageList *list, uint64_t count)
{
  const TuttiLayout *layout = list->profile->layout;
  const uint64_t length = tutti_view_length (list->op, layout, count);

  if (!tutti_view_needs_staging (list->op) || (layout->n_ranks == 1 && !list->as_hccl))
    return 0;
  if (houses_own_slice_only (list))
    return level_at (list, 0)->widest == layout->n_ranks ? 0 : length / level_at (list, 0)->widest;
  return length;
}

uint64_t
tutti_stage_list_recv_buffer (const TuttiStageList *list, int stage, uint64_t count)
{
  const TuttiLayout *layout = list->profile->layout;
  const int depth = list->stages[stage].depth, size = level_at (list, depth)->widest;
  const TuttiTemplate *template = template_at (list, depth);
  uint64_t span = tutti_view_length (list->op, layout, count);

  if (template->recv_buffer == NULL)
    return 0;
  /* Off the grid a rank may hold all slots of a level. */
  for (int above = 0; above < depth && layout->is_grid; above++)
    span = tutti_ceil_div (span, level_at (list, above)->widest - spares_root_at (list, above));
  return template->recv_buffer (list->stages[stage].phase, size, span,
                                tutti_ceil_div (span, size - spares_root_at (list, depth)));
}

/* Rings take different links only through nodes that all hold the same ranks. */
static int
rings_apart (const TuttiStageList *list)
{
  const TuttiTeam *team = list->profile->team;

  if (list->rings == 1 || (list->per_node == team->size && tutti_team_spans_domains (team)))
    return 1;
  return MIN (list->rings, list->per_node);
}

TuttiCost
tutti_stage_list_cost (const TuttiStageList *list, int stage, double bytes,
                       const TuttiCosts *device)
{
  const TuttiPhase phase = list->stages[stage].phase;
  const int depth = list->stages[stage].depth, size = level_at (list, depth)->widest;
  TuttiCost cost = { list->profile, list->order[depth], list->lane, rings_apart (list),
                     .device = device };

  for (int above = 0; above < depth; above++)
    bytes /= level_at (list, above)->widest - spares_root_at (list, above);
  if (phase < TUTTI_PHASE_ALL_REDUCE && spares_root_at (list, depth))
    bytes *= (double) size / (size - 1);
  if (depth == list->profile->layout->n_levels - 1)
    bytes *= 1 - list->smallest_saves;
  if (size > 1)
    template_at (list, depth)->cost (&cost, phase, size, bytes);
  if (tutti_stage_list_streams (list, stage))
    cost.turn = 0;
  return cost;
}

TuttiStageWriter
tutti_stage_writer_new (const TuttiStageList *list, const TuttiCall *call)
{
  const TuttiLayout *layout = list->profile->layout;
  TuttiStageWriter writer = { list, .place = tutti_layout_place (layout, call->rank) };

  if (tutti_operator_has_root (call->op))
    writer.root = tutti_layout_place (layout, call->root);
  return writer;
}

static TuttiPartition
cut_at (const TuttiStageWriter *writer, int depth, TuttiSpan span)
{
  const TuttiStageList *list = writer->list;
  const int level = list->order[depth], slots = level_at (list, depth)->slots;
  int left_out = depth == list->profile->layout->n_levels - 1 ? list->smallest : TUTTI_NOBODY;

  if (spares_root_at (list, depth))
    left_out = writer->root.coordinate[level];
  return (TuttiPartition){ span, writer->place.size[level], slots - (left_out != TUTTI_NOBODY),
                           left_out, list->as_hccl };
}

void
tutti_stage_writer_begin (TuttiStageWriter *writer, TuttiBuilder *builder,
                          TuttiLoopScratch *scratch, TuttiSpan part, uint64_t whole)
{
  const TuttiStageList *list = writer->list;
  TuttiSpan reserved = { 0, tutti_stage_list_staging (list, part.count) };

  writer->view = (TuttiBufferView){ builder,     scratch, list->profile->layout,
                                    list->order, part,    .whole = whole };
  tutti_view_open (&writer->view);
  if (houses_own_slice_only (list))
    reserved.start = reserved.count * writer->place.coordinate[list->order[0]];
  tutti_view_reserve (&writer->view, reserved, list->as_hccl && list->op == TUTTI_REDUCE);
}

/* Whether this rank's group at @depth is where the root's data enters or leaves that level. */
static gboolean
meets_root (const TuttiStageWriter *writer, int depth)
{
  const TuttiStageList *list = writer->list;

  while (++depth < list->profile->layout->n_levels)
    if (writer->place.coordinate[list->order[depth]] != writer->root.coordinate[list->order[depth]])
      return FALSE;
  return TRUE;
}

static void
run_template (TuttiStageWriter *writer, TuttiStage stage, TuttiPartition partition, TuttiSlot slot)
{
  const TuttiStageList *list = writer->list;
  const int level = list->order[stage.depth], root = writer->root.coordinate[level];
  const gboolean rooted = meets_root (writer, stage.depth);
  const TuttiStep step = {
    .template = list->templates[level],
    .view = &writer->view,
    .group = { list->profile->layout, level, writer->place.group[level], slot, list->lane },
    .partition = partition,
    .size = partition.members,
    .me = writer->place.coordinate[level],
    .root = root,
    .source = list->op == TUTTI_BROADCAST && rooted ? root : TUTTI_NOBODY,
    .rings = list->rings,
    .per_node = list->per_node,
  };

  if (rooted || (stage.phase != TUTTI_PHASE_SCATTER && stage.phase != TUTTI_PHASE_GATHER))
    tutti_step_run (&step, stage.phase);
}

/* Follows each slot that this rank holds down to the depth of @stage. */
static void
descend (TuttiStageWriter *writer, TuttiStage stage, int depth, TuttiSpan span, TuttiSlot slot)
{
  if (depth >= TUTTI_MAX_LEVELS)
    return;

  const TuttiPartition partition = cut_at (writer, depth, span);
  const int level = writer->list->order[depth], me = writer->place.coordinate[level];

  if (depth == stage.depth) {
    run_template (writer, stage, partition, slot);
    return;
  }
  for (int unit = tutti_partition_first_unit (&partition, me);
       unit < tutti_partition_first_unit (&partition, me + 1); unit++) {
    if (!writer->list->profile->layout->is_grid)
      slot.at[level] = unit;
    descend (writer, stage, depth + 1, tutti_partition_units (&partition, unit, unit + 1), slot);
  }
}

void
tutti_stage_writer_run (TuttiStageWriter *writer, int stage)
{
  TuttiSlot slot;

  for (int level = 0; level < TUTTI_MAX_LEVELS; level++)
    slot.at[level] = writer->place.coordinate[level];
  descend (writer, writer->list->stages[stage], 0, (TuttiSpan){ 0, writer->view.length }, slot);
}
