/* What each step waits for, under MSCCL's own rules: the step before it, its dependency, and the
 * send of the message that it receives. */
#include "algos/msccl/program.h"

#include "base/core/error.h"

#include <stdlib.h>

enum { N_CAUSES = 3, UNVISITED = 0, VISITING = -1, MAX_LISTED_WAITS = 8, MAX_SEARCHED = 1 << 28 };

static int
compare_steps (const void *a, const void *b)
{
  const MscclStep *x = a, *y = b;

  if (x->rank != y->rank)
    return x->rank - y->rank;
  return x->block != y->block ? x->block - y->block : x->index - y->index;
}

static gboolean
link_blocks (MscclProgram *program, GError **error)
{
  g_array_sort (program->steps, compare_steps);
  for (int i = 0; i < (int) program->steps->len; i++) {
    MscclStep *step = tutti_msccl_step (program, i);
    const gboolean continues =
        i > 0 && step[-1].rank == step->rank && step[-1].block == step->block;
    const int expected = continues ? step[-1].index + 1 : 0;
    if (step->index != expected)
      return tutti_refuse (error, "%s:%d: <step> has s=\"%d\", but step %d of tb %d is due",
                           program->path, step->line, step->index, expected, step->block);

    step->awaited = step->sender = step->receiver = MSCCL_NONE;
    if (step->awaited_block == MSCCL_NONE)
      continue;
    const MscclStep key = { step->rank, step->awaited_block, .index = step->awaited_index };
    const MscclStep *awaited =
        bsearch (&key, program->steps->data, program->steps->len, sizeof key, compare_steps);
    if (awaited == NULL)
      return tutti_refuse (error,
                           "%s:%d: <step> has depid=\"%d\" and deps=\"%d\", which name no step of "
                           "rank %d",
                           program->path, step->line, key.block, key.index, key.rank);
    step->awaited = (int) (awaited - tutti_msccl_step (program, 0));
  }
  return TRUE;
}

/* One end of a message. */
typedef struct {
  uint64_t connection;
  int position;
} MessageEnd;

static int
compare_ends (const void *a, const void *b)
{
  const MessageEnd *x = a, *y = b;

  if (x->connection != y->connection)
    return x->connection < y->connection ? -1 : 1;
  return x->position - y->position;
}

/* The list ends with a connection that comes after all others. */
static gboolean
list_ends (const MscclProgram *program, MscclEffect effect, GArray *ends, GError **error)
{
  const MessageEnd last = { UINT64_MAX, MSCCL_NONE };

  for (int i = 0; i < (int) program->steps->len; i++) {
    const MscclStep *step = tutti_msccl_step (program, i);
    const uint64_t from = effect == MSCCL_SENDS ? step->rank : step->recv_peer;
    const uint64_t to = effect == MSCCL_SENDS ? step->send_peer : step->rank;
    const MessageEnd end = { from << 40 | to << 20 | (uint64_t) step->channel, i };
    if (step->effects & effect)
      g_array_append_val (ends, end);
  }
  g_array_sort (ends, compare_ends);
  for (guint i = 1; i < ends->len; i++) {
    const MessageEnd *end = &g_array_index (ends, MessageEnd, i);
    const MscclStep *step = tutti_msccl_step (program, end->position);
    const int other_block = tutti_msccl_step (program, end[-1].position)->block;
    if (end->connection == end[-1].connection && step->block != other_block)
      return tutti_msccl_blame (program, step, error, "shares its peer and channel with tb %d",
                                other_block);
  }
  g_array_append_val (ends, last);
  return TRUE;
}

static gboolean
link_messages (MscclProgram *program, GError **error)
{
  g_autoptr (GArray) sends = g_array_new (FALSE, FALSE, sizeof (MessageEnd));
  g_autoptr (GArray) recvs = g_array_new (FALSE, FALSE, sizeof (MessageEnd));

  if (!list_ends (program, MSCCL_SENDS, sends, error) ||
      !list_ends (program, MSCCL_RECEIVES, recvs, error))
    return FALSE;
  for (guint i = 0; i + 1 < MAX (sends->len, recvs->len); i++) {
    const MessageEnd send = g_array_index (sends, MessageEnd, i),
                     recv = g_array_index (recvs, MessageEnd, i);
    if (send.connection != recv.connection) {
      const gboolean sending = send.connection < recv.connection;
      const MscclStep *step = tutti_msccl_step (program, sending ? send.position : recv.position);
      return tutti_msccl_blame (program, step, error, "has no matching %s on rank %d, channel %d",
                                sending ? "receive" : "send",
                                sending ? step->send_peer : step->recv_peer, step->channel);
    }

    MscclStep *sender = tutti_msccl_step (program, send.position);
    MscclStep *receiver = tutti_msccl_step (program, recv.position);
    if (sender->count != receiver->count)
      return tutti_msccl_blame (program, receiver, error,
                                "has cnt=\"%d\", but its send on line %d has cnt=\"%d\"",
                                receiver->count, sender->line, sender->count);
    sender->receiver = recv.position;
    receiver->sender = send.position;
  }
  return TRUE;
}

/* Returns: one of the N_CAUSES steps that @step waits for, or NULL. */
static MscclStep *
cause_of (const MscclProgram *program, MscclStep *step, int which)
{
  const int position = which == 1 ? step->awaited : step->sender;

  if (which == 0)
    return step->index > 0 ? step - 1 : NULL;
  return position != MSCCL_NONE ? tutti_msccl_step (program, position) : NULL;
}

/* Each step of @path waits for the next, and the last one for @first. */
static gboolean
report_deadlock (const MscclProgram *program, GPtrArray *path, const MscclStep *first,
                 GError **error)
{
  g_autoptr (GString) text = g_string_new (NULL);
  guint start = 0;

  g_ptr_array_find (path, first, &start);
  for (guint i = start + 1; i < path->len && i <= start + MAX_LISTED_WAITS; i++) {
    const MscclStep *step = path->pdata[i];
    g_string_append_printf (text, "rank %d, %s, which waits for ", step->rank, step->label);
  }
  return tutti_msccl_blame (program, first, error, "is in a deadlock: it waits for %s%s", text->str,
                            path->len - start > MAX_LISTED_WAITS + 1 ? "others, and they for it"
                            : text->len > 0                          ? "it"
                                                                     : "itself");
}

static gboolean
find_round (const MscclProgram *program, MscclStep *goal, GPtrArray *path, GError **error)
{
  g_ptr_array_add (path, goal);
  while (path->len > 0) {
    MscclStep *step = path->pdata[path->len - 1], *unknown = NULL;
    int round = 1;

    step->round = VISITING;
    for (int which = 0; which < N_CAUSES; which++) {
      MscclStep *cause = cause_of (program, step, which);
      if (cause == NULL)
        continue;
      if (cause->round == VISITING)
        return report_deadlock (program, path, cause, error);
      if (cause->round == UNVISITED)
        unknown = cause;
      round = MAX (round, cause->round + 1);
    }
    if (unknown != NULL) {
      g_ptr_array_add (path, unknown);
    } else {
      step->round = round;
      g_ptr_array_remove_index (path, path->len - 1);
    }
  }
  return TRUE;
}

static int
compare_rounds (gconstpointer a, gconstpointer b, gpointer program)
{
  return tutti_msccl_step (program, *(const int *) a)->round -
         tutti_msccl_step (program, *(const int *) b)->round;
}

gboolean
tutti_msccl_order (MscclProgram *program, GError **error)
{
  g_autoptr (GPtrArray) path = g_ptr_array_new ();

  if (!link_blocks (program, error) || !link_messages (program, error))
    return FALSE;
  for (int i = 0; i < (int) program->steps->len; i++) {
    if (!find_round (program, tutti_msccl_step (program, i), path, error))
      return FALSE;
    g_array_append_val (program->order, i);
  }
  g_array_sort_with_data (program->order, compare_rounds, program);
  return TRUE;
}

/* The steps that last touched one chunk. */
typedef struct {
  MscclStep *writer;
  GSList *readers;
} Uses;

typedef struct {
  const MscclProgram *program;
  gboolean in_place;
  Uses *uses;
  GPtrArray *queue;
  int *visited, n_searches, n_searched; /* for each step, the last search that reached it */
} Racing;

static gboolean
waits_for (Racing *racing, MscclStep *later, const MscclStep *earlier)
{
  const MscclStep *first = tutti_msccl_step (racing->program, 0);

  racing->n_searches++;
  g_ptr_array_set_size (racing->queue, 0);
  g_ptr_array_add (racing->queue, later);
  for (guint i = 0; i < racing->queue->len; i++) {
    MscclStep *step = racing->queue->pdata[i];
    racing->n_searched++;
    if (step->rank == earlier->rank && step->block == earlier->block)
      return TRUE;
    for (int which = 0; which < N_CAUSES; which++) {
      MscclStep *cause = cause_of (racing->program, step, which);
      if (cause != NULL && cause->round >= earlier->round &&
          racing->visited[cause - first] != racing->n_searches) {
        racing->visited[cause - first] = racing->n_searches;
        g_ptr_array_add (racing->queue, cause);
      }
    }
  }
  return FALSE;
}

static gboolean
check_pair (Racing *racing, MscclStep *step, const MscclStep *earlier, MscclOperand chunk,
            GError **error)
{
  if (racing->n_searched > MAX_SEARCHED)
    return tutti_refuse (error, "%s: too large to check for races", racing->program->path);
  return earlier == NULL || waits_for (racing, step, earlier) ||
         tutti_msccl_blame (racing->program, step, error,
                            "races with %s (line %d) for chunk %d of the %s; add a dependency",
                            earlier->label, earlier->line, chunk.offset,
                            tutti_buffer_names[chunk.buffer]);
}

static gboolean
check_operand (Racing *racing, MscclStep *step, gboolean writing, GError **error)
{
  const MscclProgram *program = racing->program;
  Uses *of_rank = racing->uses + (size_t) step->rank * tutti_msccl_n_chunks (program);
  MscclOperand chunk = writing ? step->target : step->source;

  for (int i = 0; i < step->count; i++, chunk.offset++) {
    Uses *uses = &of_rank[tutti_msccl_chunk (program, step->rank, racing->in_place, chunk)];
    if (!check_pair (racing, step, uses->writer, chunk, error))
      return FALSE;
    if (!writing) {
      uses->readers = g_slist_prepend (uses->readers, step);
      continue;
    }
    for (const GSList *reader = uses->readers; reader != NULL; reader = reader->next)
      if (!check_pair (racing, step, reader->data, chunk, error))
        return FALSE;
    g_clear_slist (&uses->readers, NULL);
    uses->writer = step;
  }
  return TRUE;
}

gboolean
tutti_msccl_check_races (const MscclProgram *program, gboolean in_place, GError **error)
{
  const size_t n_uses = (size_t) program->n_ranks * tutti_msccl_n_chunks (program);
  g_autofree Uses *uses = g_new0 (Uses, n_uses);
  g_autofree int *visited = g_new0 (int, program->steps->len);
  g_autoptr (GPtrArray) queue = g_ptr_array_new ();
  Racing racing = { program, in_place, uses, queue, .visited = visited };
  gboolean ordered = TRUE;

  for (int turn = 0; ordered && turn < (int) program->order->len; turn++) {
    MscclStep *step = tutti_msccl_step_at_turn (program, turn);
    ordered =
        (!(step->effects & MSCCL_READS_SOURCE) || check_operand (&racing, step, FALSE, error)) &&
        (!(step->effects & MSCCL_WRITES) || check_operand (&racing, step, TRUE, error));
  }
  for (size_t i = 0; i < n_uses; i++)
    g_slist_free (uses[i].readers);
  return ordered;
}
