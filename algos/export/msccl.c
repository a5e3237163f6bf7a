/* An MSCCL program is one loop of a schedule, for a call so small that an element is a chunk. */
#include "algos/export/export.h"
#include "algos/export/msccl-blocks.h"
#include "algos/job/job.h"
#include "algos/synth/forest.h"
#include "algos/templates/template.h"
#include "base/core/arith.h"
#include "base/core/error.h"

#include <string.h>

enum {
  MAX_CHUNKS_A_STEP = 71,
  BLOCKS_A_CHANNEL = 32,
  FINEST_SPLIT = 16,
  CHUNKS_A_TREE = 4,
  MAX_RANKS = 1024,
  MAX_CHUNKS = 32767, /* offsets have 16 bits */
};

const char *const tutti_msccl_executor_names[] = { "any", "microsoft", "azure", "rccl", NULL };

typedef struct {
  const char *title, *reduce_scatter;
  guint max_blocks, max_steps;
} Executor;

/* Microsoft's takes 216 blocks, but the id of an awaited one is a signed byte. A file that Azure's
 * cannot parse fails NCCL's start, so its spelling is the default. */
static const Executor executors[] = {
  [TUTTI_EXECUTOR_ANY] = { "a file for every executor", "reducescatter", 64, 64 },
  [TUTTI_EXECUTOR_MICROSOFT] = { "Microsoft's MSCCL", "reduce_scatter", 128, 256 },
  [TUTTI_EXECUTOR_AZURE] = { "Azure's executor", "reducescatter", 64, 64 },
  [TUTTI_EXECUTOR_RCCL] = { "RCCL", "reducescatter", 64, 64 },
};

typedef struct {
  const TuttiJob *job;
  GPtrArray *schedules;
  GString *text;
  TuttiMscclExecutor executor;
  guint most_steps, most_blocks, most_chunks;
} Export;

static const char *
collective_name (TuttiOperator op, TuttiMscclExecutor executor)
{
  if (op == TUTTI_REDUCESCATTER)
    return executors[executor].reduce_scatter;
  return op == TUTTI_ALLREDUCE || op == TUTTI_ALLGATHER || op == TUTTI_ALLTOALL
             ? tutti_operator_names[op]
             : NULL;
}

static const TuttiLoop *
loop_of (const Export *export, int rank)
{
  return tutti_schedule_loop (export->schedules->pdata[rank], 0, NULL);
}

static const TuttiOp *
other_end (const Export *export, int rank, const TuttiOp *op)
{
  const TuttiLoop *loop = loop_of (export, op->peer);
  const TuttiOp *other = loop->ops;

  while (other->peer != rank || other->tag != op->tag ||
         (other->kind == TUTTI_OP_SEND) == (op->kind == TUTTI_OP_SEND))
    other++;
  return other;
}

/* Takes from each walk the longest piece that one step can move in all of them. */
static void
take_pieces (TuttiWalk *walks, TuttiPiece *pieces, int n_walks)
{
  uint64_t length = MAX_CHUNKS_A_STEP;

  for (int i = 0; i < n_walks; i++) {
    pieces[i] = tutti_walk_peek (&walks[i]);
    if (pieces[i].length > 0)
      length = MIN (length, pieces[i].length);
  }
  for (int i = 0; i < n_walks; i++) {
    if (pieces[i].length > 0) {
      pieces[i].length = length;
      tutti_walk_advance (&walks[i], length);
    }
  }
}

static void
add_transfer (const Export *export, TuttiMscclRank *program, int rank, const TuttiOp *op)
{
  enum { SENT, TARGET, FOLDED, N_WALKS };
  const gboolean sends = op->kind == TUTTI_OP_SEND;
  const TuttiOp *other = other_end (export, rank, op), *send = sends ? op : other,
                *recv = sends ? other : op;
  const TuttiRange folded = recv->n_sources > 0 ? recv->sources[0] : (TuttiRange){ 0 };
  TuttiWalk walks[N_WALKS] = { tutti_walk (send->sources[0]), tutti_walk (recv->target),
                               tutti_walk (folded) };
  TuttiPiece pieces[N_WALKS];

  for (uint64_t done = 0; done < op->count; done += pieces[SENT].length) {
    take_pieces (walks, pieces, N_WALKS);
    if (sends)
      tutti_msccl_rank_add (program, op->peer, -1, "s", pieces[SENT], (TuttiPiece){ 0 });
    else
      tutti_msccl_rank_add (program, -1, op->peer, folded.count > 0 ? "rrc" : "r", pieces[FOLDED],
                            pieces[TARGET]);
  }
}

/* A source that is the target itself is there already; otherwise the first is copied. */
static void
add_local (TuttiMscclRank *program, const TuttiOp *op)
{
  const int n = (int) op->n_sources;
  g_autofree TuttiWalk *walks = g_new (TuttiWalk, n + 1);
  g_autofree TuttiPiece *pieces = g_new (TuttiPiece, n + 1);

  for (int i = 0; i <= n; i++)
    walks[i] = tutti_walk (i < n ? op->sources[i] : op->target);
  for (uint64_t done = 0; done < op->count; done += pieces[n].length) {
    int present = 0;

    take_pieces (walks, pieces, n + 1);
    while (pieces[present].buffer != pieces[n].buffer || pieces[present].offset != pieces[n].offset)
      present++;
    for (int i = 0; i < n; i++)
      if (i != present)
        tutti_msccl_rank_add (program, -1, -1, i == 0 && present == n ? "cpy" : "re", pieces[i],
                              pieces[n]);
  }
}

static void
print_step (GString *text, guint index, const TuttiMscclBlockStep *step)
{
  const TuttiPiece *source = &step->source, *target = &step->target;

  g_string_append_printf (
      text,
      "      <step s=\"%u\" type=\"%s\" srcbuf=\"%c\" srcoff=\"%d\" dstbuf=\"%c\" dstoff=\"%d\" "
      "cnt=\"%d\" "
      "depid=\"%d\" deps=\"%d\" hasdep=\"%d\"/>\n",
      index, step->type, tutti_buffer_names[source->buffer][0],
      source->length > 0 ? (int) source->offset : -1, tutti_buffer_names[target->buffer][0],
      target->length > 0 ? (int) target->offset : -1, (int) MAX (source->length, target->length),
      step->awaited_block, step->awaited_step, step->is_awaited);
}

static void
print_rank (Export *export, const TuttiMscclRank *program, const TuttiCall *call)
{
  const TuttiAlias alias = tutti_call_alias (call);
  int chunks[2];

  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++)
    chunks[buffer] =
        call->in_place && buffer == alias.inner ? 0 : (int) tutti_call_extent (call, buffer);
  g_string_append_printf (
      export->text, "  <gpu id=\"%d\" i_chunks=\"%d\" o_chunks=\"%d\" s_chunks=\"%u\">\n",
      call->rank, chunks[TUTTI_INPUT], chunks[TUTTI_OUTPUT], program->history[TUTTI_SCRATCH]->len);
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    export->most_chunks = MAX (export->most_chunks, program->history[buffer]->len);
  export->most_blocks = MAX (export->most_blocks, program->blocks->len);
  for (guint i = 0; i < program->blocks->len; i++) {
    const TuttiMscclBlock *block = &g_array_index (program->blocks, TuttiMscclBlock, i);
    const int peer = MAX (block->send_peer, block->recv_peer);

    g_string_append_printf (export->text,
                            "    <tb id=\"%u\" send=\"%d\" recv=\"%d\" chan=\"%d\">\n", i,
                            block->send_peer, block->recv_peer,
                            peer >= 0 ? (call->rank + peer) % call->n_ranks / BLOCKS_A_CHANNEL : 0);
    export->most_steps = MAX (export->most_steps, block->steps->len);
    for (guint step = 0; step < block->steps->len; step++)
      print_step (export->text, step, &g_array_index (block->steps, TuttiMscclBlockStep, step));
    g_string_append (export->text, "    </tb>\n");
  }
  g_string_append (export->text, "  </gpu>\n");
}

static void
export_rank (Export *export, int rank)
{
  const TuttiLoop *loop = loop_of (export, rank);
  TuttiMscclRank program;

  tutti_msccl_rank_init (&program);
  for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++) {
    if (tutti_op_is_transfer (op))
      add_transfer (export, &program, rank, op);
    else if (op->kind == TUTTI_OP_COPY || op->kind == TUTTI_OP_REDUCE)
      add_local (&program, op);
  }
  print_rank (export, &program, tutti_schedule_call (export->schedules->pdata[rank]));
  tutti_msccl_rank_clear (&program);
}

/* Returns: a power of two, of chunks a rank, that comes close to the shares of a block's trees. */
static int
chunks_of_forest (const TuttiForest *forest)
{
  uint64_t most = 1;

  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    const uint64_t whole =
        forest->op == TUTTI_ALLREDUCE ? tree->total / forest->shape.size : tree->total;
    if ((uint64_t) tree->weight < whole)
      most = MAX (most, MIN (CHUNKS_A_TREE * whole / tree->weight, MAX_CHUNKS_A_STEP));
  }
  return tutti_power_of_two_in ((int) most);
}

/* Returns: the chunks a rank that give every part, ring and tree its share. Rounds the split. */
static int
choose_chunks (TuttiChoice *choice)
{
  const double rings = tutti_choice_get (choice, "rings");
  int parts = 1;

  if (choice->forest != NULL)
    return chunks_of_forest (choice->forest);
  if (!isnan (choice->split)) {
    choice->split = round (choice->split * FINEST_SPLIT) / FINEST_SPLIT;
    while (choice->split * parts != floor (choice->split * parts))
      parts *= 2;
  }
  return parts * (isnan (rings) ? 1 : (int) rings) *
         (strstr (choice->algo, tutti_double_tree.name) != NULL ? 2 : 1);
}

static void
note_losses (const Export *export, const TuttiPlan *plan, const TuttiPlanEntry *entry,
             GPtrArray *notes)
{
  const TuttiRecipe *recipe = export->job->recipes[0];
  const TuttiLoop *loop = loop_of (export, 0);
  gboolean fenced = FALSE, other_lanes = FALSE;

  for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++) {
    fenced |= op->kind == TUTTI_OP_FENCE;
    other_lanes |= op->lane != TUTTI_LANE_NEAREST;
  }
  if (!isnan (entry->choice.split) && recipe->choice.split != entry->choice.split)
    tutti_export_note (notes, entry, "the split %.4g becomes %g, a whole number of chunks",
                       entry->choice.split, recipe->choice.split);
  if (recipe->choice.forest != NULL)
    tutti_export_note (notes, entry,
                       "the trees' shares are rounded to whole chunks, of which a rank has %d",
                       (int) export->job->request.bytes / entry->shape.size);
  if ((entry->choice.loop_bytes > 0 && entry->choice.loop_bytes < TUTTI_MAX_BYTES) ||
      g_str_has_prefix (recipe->choice.algo, "pipeline"))
    tutti_export_note (
        notes, entry,
        "MSCCL cuts loops by its own buffers, so the tuned loops and their overlap are lost");
  if (fenced)
    tutti_export_note (notes, entry, "MSCCL has no fences; steps wait only for their data");
  if (other_lanes)
    tutti_export_note (notes, entry, "MSCCL picks the link between two ranks itself");
  if (plan->deterministic)
    tutti_export_note (notes, entry,
                       "MSCCL rounds after each addition, so the bits may differ from tutti's");
  if (export->job->distinct_recipes->len > 1)
    tutti_export_note (
        notes, entry,
        "the file suits the first group; others may lie differently across the nodes");
}

/* Where the executor will pick the file for other calls than the entry's. */
static void
note_selection (const Export *export, const TuttiPlanEntry *entry, GPtrArray *notes)
{
  const uint64_t n_chunks = export->job->request.bytes;
  gboolean misses_tuned = FALSE;

  for (guint i = 0; i < entry->points->len; i++)
    misses_tuned |=
        g_array_index (entry->points, TuttiPlanPoint, i).bytes % (n_chunks * sizeof (float)) != 0;
  if (misses_tuned)
    tutti_export_note (
        notes, entry,
        "the file serves only calls whose elements are a multiple of its %" G_GUINT64_FORMAT
        " chunks, which in fp32 not every tuned size is",
        n_chunks);
  if (export->job->n_teams > 1)
    tutti_export_note (notes, entry,
                       "MSCCL tells groups apart only by their count of ranks, so any other group "
                       "of %d gets this file too",
                       entry->shape.size);
  if (entry->op == TUTTI_REDUCESCATTER && export->executor == TUTTI_EXECUTOR_ANY)
    tutti_export_note (notes, entry,
                       "the file has the spelling of RCCL and Azure's executor; Microsoft's MSCCL "
                       "needs the executor microsoft");
}

/* Microsoft's executor takes maxBytes as exclusive, and the others as inclusive. None takes a call
 * whose size is no multiple of the chunks, so with such a bound they all read the same range. */
static uint64_t
upper_bound (const TuttiPlanEntry *entry, uint64_t n_chunks)
{
  return entry->max_bytes + ((entry->max_bytes + 1) % n_chunks != 0);
}

static gboolean
fits (const Export *export, TuttiMscclExecutor executor)
{
  return export->most_blocks <= executors[executor].max_blocks &&
         export->most_steps <= executors[executor].max_steps;
}

static gboolean
check_limits (const Export *export, const char *algo, GError **error)
{
  const Executor *executor = &executors[export->executor];

  if (export->most_chunks > MAX_CHUNKS)
    return tutti_refuse (error,
                         "%s needs a buffer of %u chunks here, and MSCCL allows %d; tune with "
                         "another algo",
                         algo, export->most_chunks, MAX_CHUNKS);
  return fits (export, export->executor) ||
         tutti_refuse (error,
                       "%s needs %u thread blocks of up to %u steps here, and %s allows %u of %u; "
                       "tune with another algo%s",
                       algo, export->most_blocks, export->most_steps, executor->title,
                       executor->max_blocks, executor->max_steps,
                       fits (export, TUTTI_EXECUTOR_MICROSOFT)
                           ? ", or choose the executor microsoft if that is what runs it"
                           : "");
}

static gboolean
write_program (Export *export, const TuttiPlanEntry *entry, const char *collective, GError **error)
{
  const TuttiJob *job = export->job;
  const int n_ranks = entry->shape.size;
  g_autofree char *algo = g_path_get_basename (entry->choice.algo);
  g_autofree char *name = g_markup_escape_text (algo, -1);

  for (int rank = 0; rank < n_ranks; rank++) {
    g_ptr_array_add (export->schedules, tutti_job_schedule (job, job->teams[0]->devices[rank]));
    if (tutti_schedule_writer (export->schedules->pdata[rank])->n_loops != 1)
      return tutti_refuse (error, "%s does not fit in one loop, as an MSCCL program must",
                           entry->choice.algo);
    if (tutti_schedule_loop (export->schedules->pdata[rank], 0, error) == NULL)
      return FALSE;
  }
  g_string_printf (
      export->text,
      "<algo name=\"%s\" proto=\"Simple\" nchannels=\"%d\" nchunksperloop=\"%" G_GUINT64_FORMAT
      "\" ngpus=\"%d\" coll=\"%s\" "
      "inplace=\"%d\" outofplace=\"%d\" minBytes=\"%" G_GUINT64_FORMAT
      "\" maxBytes=\"%" G_GUINT64_FORMAT "\">\n",
      name, (int) tutti_ceil_div (n_ranks, BLOCKS_A_CHANNEL), job->request.bytes, n_ranks,
      collective, job->request.in_place, !job->request.in_place, entry->min_bytes,
      upper_bound (entry, job->request.bytes));
  for (int rank = 0; rank < n_ranks; rank++)
    export_rank (export, rank);
  g_string_append (export->text, "</algo>\n");
  return check_limits (export, entry->choice.algo, error);
}

static char *
export_in_chunks (const TuttiPlan *plan, const TuttiPlanEntry *entry, const TuttiChoice *choice,
                  int n_chunks, const TuttiExportOptions *options, GPtrArray *notes, GError **error)
{
  const char *collective = collective_name (entry->op, options->executor);
  const TuttiRequest request = { entry->op, TUTTI_INT8, .in_place = options->in_place,
                                 .bytes = (uint64_t) entry->shape.size * n_chunks,
                                 .shape = entry->shape };
  g_autoptr (TuttiJob) job = tutti_job_new (
      plan->cluster, &request, choice,
      (TuttiLimits){ TUTTI_DEFAULT_BUFFER, plan->deterministic, TUTTI_FOR_TUTTI }, error);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  g_autoptr (GString) text = g_string_new (NULL);
  Export export = { job, schedules, text, options->executor, 0, 0, 0 };

  if (job == NULL || !write_program (&export, entry, collective, error))
    return NULL;
  note_losses (&export, plan, entry, notes);
  note_selection (&export, entry, notes);
  return g_string_free (g_steal_pointer (&text), FALSE);
}

char *
tutti_export_msccl (const TuttiPlan *plan, const TuttiPlanEntry *entry,
                    const TuttiExportOptions *options, GPtrArray *notes, GError **error)
{
  TuttiChoice choice = tutti_plan_entry_choice (entry, TUTTI_FOR_TUTTI);

  if (collective_name (entry->op, options->executor) == NULL || entry->shape.size > MAX_RANKS ||
      choice.algo == NULL)
    return tutti_refuse_null (
        error,
        "MSCCL files are written for allreduce, allgather, reducescatter and alltoall, on "
        "at most %d ranks, with an algorithm of tutti's named in the plan",
        MAX_RANKS);
  choice.loop_bytes = choice.forest != NULL ? TUTTI_MAX_BYTES : 0;

  /* With fewer chunks, fewer trees get one, and the program is shorter. */
  int n_chunks = choose_chunks (&choice);
  for (; choice.forest != NULL && n_chunks > 1; n_chunks /= 2) {
    char *text = export_in_chunks (plan, entry, &choice, n_chunks, options, notes, NULL);
    if (text != NULL)
      return text;
  }
  return export_in_chunks (plan, entry, &choice, n_chunks, options, notes, error);
}
