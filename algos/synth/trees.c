/* A rank's schedule on a forest. Every block is cut into one chunk for each of the recipe's loops,
 * and each chunk among the block's trees. Chunk c crosses an edge of step s in loop c + s, so all
 * levels of all trees work at once. The pieces that take one edge at one step go as one message. */
#include "algos/schedule/builder.h"
#include "algos/schedule/reduced.h"
#include "algos/synth/synth-private.h"
#include "base/core/arith.h"
#include "base/core/list.h"

#include <stdlib.h>

/* A tree's piece of each chunk of its block. */
typedef struct {
  uint64_t count, chunk; /* of the block */
  TuttiSpan share;       /* of a chunk */
} Cut;

/* Where a piece of the first chunk starts; in the scratch, within a slot. */
typedef struct {
  TuttiBuffer buffer;
  uint64_t offset;
} Location;

/* In the order of a step. Sums come last, so that on a GPU a loop is one group and one kernel. */
typedef enum { COPY, SEND, RECV, REDUCE } ActionKind;

/* What the rank does with one piece. Neighbours with the same fields from @kind to @stage are one
 * operation. */
typedef struct {
  int step;
  ActionKind kind;
  int edge; /* for a reduction, the one that its sum leaves on, or -1 at the root */
  int n_locations;
  int stage; /* the step, or 0 if the loops go one by one, and all steps may as well go together */
  size_t first_location; /* the target comes first, unless it is a send */
  Cut cut;
} Action;

typedef struct {
  const TuttiRecipe *recipe;
  const TuttiForest *forest;
  TuttiCall call;
  int device;
  uint64_t slot, n_staged;
  TUTTI_LIST (Action) actions;
  TUTTI_LIST (Location) locations;
  TuttiPeer *peers; /* by edge; only those of this device are set */
} Program;

/* Whether the operator's @buffer has a block for each rank. */
static gboolean
has_blocks (TuttiOperator op, TuttiBuffer buffer)
{
  if (op == TUTTI_ALLGATHER || op == TUTTI_ALLGATHERV)
    return buffer == TUTTI_OUTPUT;
  if (op == TUTTI_SCATTER || op == TUTTI_REDUCESCATTER || op == TUTTI_REDUCESCATTERV)
    return buffer == TUTTI_INPUT;
  return op == TUTTI_ALLTOALL;
}

/* Returns: the chunks of the block of the rank @owner, with all of each as the share. */
static Cut
cut_block (const TuttiRecipe *recipe, const TuttiCall *call, int owner)
{
  const TuttiBuffer listed = call->op == TUTTI_ALLGATHERV ? TUTTI_OUTPUT : TUTTI_INPUT;
  const uint64_t count = tutti_call_block (call, listed, owner).count;
  const size_t size = tutti_dtype_size (call->dtype);
  const uint64_t even = tutti_ceil_div (count, MAX (recipe->n_loops, 1));
  const uint64_t grain = tutti_share_grain (even, size);
  const uint64_t chunk = MIN (tutti_ceil_div (even, grain) * grain, recipe->loop_length);

  return (Cut){ count, chunk, { 0, chunk } };
}

static Cut
cut_tree (const TuttiRecipe *recipe, const TuttiCall *call, const TuttiForestTree *tree)
{
  Cut cut = cut_block (recipe, call, tutti_forest_rank (recipe->choice.forest, tree->root));

  cut.share = tutti_forest_share (tree, cut.chunk, tutti_dtype_size (call->dtype));
  return cut;
}

/* All trees of an AllReduce share one block, so rounding makes them differ from their shifts. Here
 * each shift gets an equal part of it. */
static Cut
cut_evenly (const TuttiRecipe *recipe, const TuttiCall *call, TuttiForestTree tree)
{
  const int n_shifts = recipe->choice.forest->n_shifts;
  const uint64_t part = recipe->length / recipe->n_loops / n_shifts;

  tree.total /= n_shifts;
  tree.before %= tree.total;

  const TuttiSpan share = tutti_forest_share (&tree, part, tutti_dtype_size (call->dtype));
  return (Cut){ part * n_shifts * recipe->n_loops,
                part * n_shifts,
                { tree.shift * part + share.start, share.count } };
}

/* An AlltoAll in place sends from copies, since what arrives overwrites its input. */
static gboolean
stages_input (const TuttiCall *call)
{
  return call->op == TUTTI_ALLTOALL && call->in_place;
}

uint64_t
tutti_forest_slot (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiForest *forest = recipe->choice.forest;
  g_autofree uint64_t *staged = g_new0 (uint64_t, forest->n_devices);
  uint64_t most = 0;

  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    const uint64_t count = cut_tree (recipe, call, tree).share.count;

    for (int j = 0; j < tree->in.length; j++)
      staged[tutti_forest_edge (forest, tree->in.items[j])->to] += count;
    for (int j = !stages_input (call); j < tree->out.length && tree->receiver >= 0; j++)
      staged[tutti_forest_edge (forest, tree->out.items[j])->from] += count;
  }
  for (int device = 0; device < forest->n_devices; device++)
    most = MAX (most, staged[device]);
  return most;
}

/* @peer is the rank whose block is meant, if @buffer has one for each. */
static Location
locate (const Program *program, TuttiBuffer buffer, int peer, Cut cut)
{
  const TuttiCall *call = &program->call;
  const uint64_t block =
      has_blocks (call->op, buffer) ? tutti_call_block (call, buffer, peer).offset : 0;

  return (Location){ buffer, block + cut.share.start };
}

static Location
new_staging (Program *program, Cut cut)
{
  program->n_staged += cut.share.count;
  return (Location){ TUTTI_SCRATCH, program->n_staged - cut.share.count };
}

static void
add_action (Program *program, Action action, const Location *locations, int n_locations)
{
  action.stage = program->recipe->window > 1 ? action.step : 0;
  action.first_location = program->locations.length;
  action.n_locations = n_locations;
  *tutti_list_push (program->actions) = action;
  for (int i = 0; i < n_locations; i++)
    *tutti_list_push (program->locations) = locations[i];
}

/* Each child's piece lands apart, so that their links work at once. The sum replaces the first.
 * @locations has room for two more than there are ranks. */
static void
plan_reduction (Program *program, const TuttiForestTree *tree, Cut cut, int *depths,
                Location *locations)
{
  const TuttiForest *forest = program->forest;
  const int owner = tutti_forest_rank (forest, tree->root);
  int n_locations = 2, upward = -1;

  tutti_forest_depths (forest, tree->root, tree->in, TRUE, depths);

  const int step = tutti_forest_step (forest, TRUE, depths[program->device]);
  locations[1] = locate (program, TUTTI_INPUT, owner, cut);
  for (const int *edge = tree->in.items; edge < tree->in.items + tree->in.length; edge++) {
    if (tutti_forest_edge (forest, *edge)->from == program->device)
      upward = *edge;
    if (tutti_forest_edge (forest, *edge)->to == program->device) {
      locations[n_locations] = new_staging (program, cut);
      add_action (program, (Action){ step - 1, RECV, *edge, .cut = cut }, &locations[n_locations++],
                  1);
    }
  }
  locations[0] =
      upward < 0 ? locate (program, TUTTI_OUTPUT, owner, cut) : locations[MIN (2, n_locations - 1)];
  if (n_locations > 2 || upward < 0)
    add_action (program, (Action){ MAX (step - 1, 0), REDUCE, upward, .cut = cut }, locations,
                n_locations);
  if (upward >= 0)
    add_action (program, (Action){ step, SEND, upward, .cut = cut }, locations, 1);
}

static Location
plan_source (Program *program, const TuttiForestTree *tree, Cut cut)
{
  const int receiver =
      tree->receiver >= 0 ? tutti_forest_rank (program->forest, tree->receiver) : 0;
  const Location own = locate (
      program, program->call.op == TUTTI_ALLREDUCE ? TUTTI_OUTPUT : TUTTI_INPUT, receiver, cut);

  if (!stages_input (&program->call))
    return own;

  const Location staged = new_staging (program, cut);
  add_action (program, (Action){ 0, COPY, .cut = cut }, (Location[]){ staged, own }, 2);
  return staged;
}

static void
plan_sending (Program *program, const TuttiForestTree *tree, Cut cut, int *depths)
{
  const TuttiForest *forest = program->forest;
  const gboolean keeps = tree->receiver < 0 || tree->receiver == program->device;
  Location location = { 0 };

  if (tree->root == program->device)
    location = plan_source (program, tree, cut);
  tutti_forest_depths (forest, tree->root, tree->out, FALSE, depths);
  for (const int *number = tree->out.items; number < tree->out.items + tree->out.length; number++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, *number);
    const gboolean receives = edge->to == program->device;

    if (receives)
      location = keeps ? locate (program, TUTTI_OUTPUT, tutti_forest_rank (forest, tree->root), cut)
                       : new_staging (program, cut);
    if (receives || edge->from == program->device)
      add_action (program,
                  (Action){ tutti_forest_step (forest, FALSE, depths[edge->to]),
                            receives ? RECV : SEND, *number, .cut = cut },
                  &location, 1);
  }
}

static void
plan_own_block (Program *program)
{
  const TuttiCall *call = &program->call;
  const Cut cut = cut_block (program->recipe, call, call->rank);

  if (!tutti_operator_reduces (call->op) &&
      (!tutti_operator_has_root (call->op) || call->rank == call->root))
    add_action (program, (Action){ 0, COPY, .cut = cut },
                (Location[]){ locate (program, TUTTI_OUTPUT, call->rank, cut),
                              locate (program, TUTTI_INPUT, call->rank, cut) },
                2);
}

static int
compare_operations (const Action *a, const Action *b)
{
  if (a->stage != b->stage)
    return TUTTI_COMPARE (a->stage, b->stage);
  if (a->kind != b->kind)
    return TUTTI_COMPARE (a->kind, b->kind);
  return a->edge != b->edge ? TUTTI_COMPARE (a->edge, b->edge)
                            : TUTTI_COMPARE (a->n_locations, b->n_locations);
}

/* Both ends of a message list its pieces in the order of their trees. */
static int
compare_actions (const void *first, const void *second)
{
  const Action *a = first, *b = second;
  const int order = compare_operations (a, b);

  return order != 0 ? order : TUTTI_COMPARE (a->first_location, b->first_location);
}

static void
find_peers (Program *program)
{
  const TuttiForest *forest = program->forest;

  for (guint i = 0; i < forest->edges->len; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, (int) i);
    if (edge->from == program->device || edge->to == program->device)
      program->peers[i] =
          (TuttiPeer){ tutti_forest_rank (forest, edge->from + edge->to - program->device),
                       .lane =
                           tutti_forest_lane (forest, (int) i, program->recipe->team->cluster) };
  }
}

typedef struct {
  uint64_t number, n_chunks;
} Turn;

static gboolean
is_due (const Action *action, Turn turn)
{
  return turn.number >= (uint64_t) action->step && turn.number - action->step < turn.n_chunks;
}

static TuttiRange
range_of (TuttiBuilder *builder, const Program *program, const Action *first, const Action *end,
          int which, Turn turn)
{
  for (const Action *action = first; action < end; action++) {
    if (!is_due (action, turn))
      continue;

    const uint64_t chunk = turn.number - action->step;
    const Cut *cut = &action->cut;
    const Location location = program->locations.items[action->first_location + which];
    const uint64_t start = MIN (chunk * cut->chunk + cut->share.start, cut->count);
    const uint64_t shift = location.buffer == TUTTI_SCRATCH
                               ? chunk % TUTTI_FOREST_SLOTS * program->slot
                               : chunk * cut->chunk;

    tutti_builder_add_piece (builder, (TuttiPiece){ location.buffer, location.offset + shift,
                                                    MIN (cut->share.count, cut->count - start) });
  }
  return tutti_builder_take_range (builder);
}

static void
write_operation (TuttiBuilder *builder, const Program *program, const Action *first,
                 const Action *end, Turn turn)
{
  TuttiRange ranges[TUTTI_MAX_FOREST_DEVICES + 1];

  ranges[0] = range_of (builder, program, first, end, 0, turn);
  for (int i = 1; i < first->n_locations; i++)
    ranges[i] = range_of (builder, program, first, end, i, turn);
  tutti_builder_label (builder, first->kind == REDUCE || first->step < program->forest->in_depth
                                    ? "towards the roots"
                                    : "from the roots");
  if (first->kind == SEND)
    tutti_builder_send (builder, program->peers[first->edge], ranges[0]);
  else if (first->kind == RECV)
    tutti_builder_recv (builder, program->peers[first->edge], ranges[0]);
  else
    tutti_builder_reduce (builder, ranges[0], ranges + 1, first->n_locations - 1);
  if (first->kind == REDUCE && first->edge < 0)
    tutti_builder_average (builder, ranges[0]);
}

static void
write_turn (TuttiBuilder *builder, const Program *program, Turn turn)
{
  const Action *last = program->actions.items + program->actions.length;

  for (const Action *first = program->actions.items, *end; first < last; first = end) {
    gboolean has_work = FALSE;
    for (end = first; end < last && compare_operations (first, end) == 0; end++)
      has_work |= is_due (end, turn);
    if (has_work)
      write_operation (builder, program, first, end, turn);
  }
}

/* The last loop empties the pipeline. */
static void
write_loop (TuttiBuilder *builder, uint64_t loop, void *state)
{
  const Program *program = state;
  const TuttiReducedForm *reduced = tutti_builder_reduced_form (builder);
  const uint64_t n_chunks =
      program->recipe->n_loops - (reduced != NULL ? reduced->skipped_loops : 0);
  const uint64_t first = MIN (loop, n_chunks - 1);
  const int n_turns =
      first + 1 < n_chunks ? 1 : program->forest->in_depth + program->forest->out_depth + 1;

  for (int i = 0; i < n_turns; i++)
    write_turn (builder, program, (Turn){ first + i, n_chunks });
}

static void
free_program (void *data)
{
  Program *program = data;

  g_free (program->actions.items);
  g_free (program->locations.items);
  g_free (program->peers);
  g_free (program);
}

void
tutti_forest_start_trees (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  const TuttiForest *forest = recipe->choice.forest;
  g_autofree int *depths = g_new0 (int, forest->n_devices);
  g_autofree Location *locations = g_new0 (Location, call->n_ranks + 2);
  const gboolean is_even =
      call->op == TUTTI_ALLREDUCE && writer->reduced != NULL && writer->reduced->evens;
  Program *program = g_new (Program, 1);
  int sibling, rank;

  *program = (Program){ recipe, forest, *call, recipe->team->devices[call->rank],
                        .peers = g_new0 (TuttiPeer, forest->edges->len) };
  tutti_shape_locate (forest->shape, program->device, &sibling, &rank);
  tutti_list_reserve (program->actions, 1);
  plan_own_block (program);
  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    if (tree->sibling != sibling)
      continue;

    const Cut cut = is_even ? cut_evenly (recipe, call, *tree) : cut_tree (recipe, call, tree);
    if (tutti_operator_reduces (call->op))
      plan_reduction (program, tree, cut, depths, locations);
    if (tutti_operator_sends_out (call->op))
      plan_sending (program, tree, cut, depths);
  }
  program->slot = program->n_staged;
  qsort (program->actions.items, program->actions.length, sizeof (Action), compare_actions);
  find_peers (program);
  writer->write = write_loop;
  writer->state = program;
  writer->free_state = free_program;
}
