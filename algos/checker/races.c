#include "algos/checker/races.h"

#include "algos/checker/form.h"
#include "base/core/intervals.h"
#include "base/core/list.h"

#include <string.h>

typedef struct {
  const TuttiOp *op;
  TuttiOpId covers;   /* when it is complete, so are all operations up to this one */
  TuttiOpId precedes; /* the newest operation that is known to wait for it */
} Node;

/* The latest access to some elements. Reads lead back, through @previous, to the last write. */
typedef struct {
  TuttiOpId op, writer;
  uint64_t previous;
} Access;

struct TuttiRaces {
  int rank;
  TUTTI_LIST (Node) nodes; /* from first_op on */
  TuttiOpId first_op;
  TUTTI_LIST (Access) accesses; /* numbered from first_access on */
  uint64_t first_access;
  TuttiIntervals latest[TUTTI_N_BUFFERS]; /* numbers of accesses */

  /* The operation being added, and how far back its ancestors are marked. */
  Node *current;
  TuttiOpId searched;
};

TuttiRaces *
tutti_races_new (int rank)
{
  TuttiRaces *races = g_new (TuttiRaces, 1);

  *races = (TuttiRaces){ .rank = rank, .first_op = 1, .first_access = 1 };
  return races;
}

void
tutti_races_free (TuttiRaces *races)
{
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    tutti_intervals_clear (&races->latest[buffer]);
  g_free (races->nodes.items);
  g_free (races->accesses.items);
  g_free (races);
}

static void
drop_front (void *items, size_t *length, size_t n_dropped, size_t item_size)
{
  *length -= n_dropped;
  if (n_dropped > 0)
    memmove (items, (char *) items + n_dropped * item_size, *length * item_size);
}

void
tutti_races_slide (TuttiRaces *races, TuttiOpId first_open)
{
  size_t n_old = 0;

  while (n_old < races->accesses.length && races->accesses.items[n_old].op < first_open)
    n_old++;
  drop_front (races->accesses.items, &races->accesses.length, n_old, sizeof (Access));
  races->first_access += n_old;
  drop_front (races->nodes.items, &races->nodes.length, first_open - races->first_op,
              sizeof (Node));
  races->first_op = first_open;
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    tutti_intervals_prune (&races->latest[buffer], races->first_access);
}

static Node *
node_of (const TuttiRaces *races, TuttiOpId id)
{
  return &races->nodes.items[id - races->first_op];
}

static Access
access_of (const TuttiRaces *races, uint64_t number)
{
  return number < races->first_access ? (Access){ 0 }
                                      : races->accesses.items[number - races->first_access];
}

static uint64_t
record (TuttiRaces *races, Access access)
{
  *tutti_list_push (races->accesses) = access;
  return races->first_access + races->accesses.length - 1;
}

static void
mark_needs (TuttiRaces *races, const TuttiOp *op)
{
  Node *current = races->current;

  for (uint32_t i = 0; i < op->n_needs; i++) {
    if (op->needs[i] < races->first_op)
      continue;
    Node *needed = node_of (races, op->needs[i]);
    needed->precedes = current->op->id;
    current->covers = MAX (current->covers, needed->covers);
  }
}

/* Needs point backwards, so one sweep down the ids finds all ancestors. It goes only as far as a
 * question requires, which is usually nowhere. */
static gboolean
precedes_current (TuttiRaces *races, TuttiOpId earlier)
{
  const Node *current = races->current;

  while (earlier > current->covers && node_of (races, earlier)->precedes != current->op->id) {
    if (races->searched <= earlier)
      return FALSE;
    const Node *node = node_of (races, --races->searched);
    if (node->precedes == current->op->id)
      mark_needs (races, node->op);
  }
  return TRUE;
}

static gboolean
check_order (TuttiRaces *races, TuttiOpId earlier, TuttiBuffer buffer, uint64_t offset,
             GError **error)
{
  const TuttiOp *op = races->current->op;

  if (earlier == op->id)
    return tutti_blame (error, races->rank, op,
                        "has a target that partly overlaps itself or a source, at %s[%" PRIu64 "]",
                        tutti_buffer_names[buffer], offset);
  if (precedes_current (races, earlier))
    return TRUE;

  g_autofree char *other = tutti_op_describe (node_of (races, earlier)->op);
  return tutti_blame (error, races->rank, op, "races with %s for %s[%" PRIu64 "]", other,
                      tutti_buffer_names[buffer], offset);
}

static gboolean
add_write (TuttiRaces *races, TuttiPiece piece, uint64_t number, GError **error)
{
  TuttiIntervals *latest = &races->latest[piece.buffer];
  const uint64_t end = piece.offset + piece.length;

  for (uint64_t at = piece.offset, next; at < end; at = next)
    for (Access access = access_of (races, tutti_intervals_get (latest, at, &next));
         access.op != TUTTI_NO_OP; access = access_of (races, access.previous))
      if (!check_order (races, access.op, piece.buffer, at, error))
        return FALSE;
  tutti_intervals_set (latest, piece.offset, end, number);
  return TRUE;
}

static gboolean
add_read (TuttiRaces *races, TuttiPiece piece, GError **error)
{
  TuttiIntervals *latest = &races->latest[piece.buffer];
  size_t first, last;

  tutti_intervals_isolate (latest, piece.offset, piece.offset + piece.length, &first, &last);
  for (size_t i = first; i < last; i++) {
    TuttiStretch *stretch = &latest->stretches[i];
    const Access before = access_of (races, stretch->value);
    if (!check_order (races, before.writer, piece.buffer, stretch->start, error))
      return FALSE;
    /* A write that follows this read also follows the write before it. */
    const uint64_t previous = before.op == before.writer ? 0 : stretch->value;
    stretch->value = record (races, (Access){ races->current->op->id, before.writer, previous });
  }
  return TRUE;
}

/* An element that is its own target counts as written only. */
static gboolean
add_source (TuttiRaces *races, TuttiRange source, GError **error)
{
  TuttiWalk reading = tutti_walk (source), writing = tutti_walk (races->current->op->target);

  for (TuttiPiece read; (read = tutti_walk_peek (&reading)).length > 0;) {
    const TuttiPiece written = tutti_walk_peek (&writing);
    if (written.length > 0) {
      read.length = MIN (read.length, written.length);
      tutti_walk_advance (&writing, read.length);
    }
    tutti_walk_advance (&reading, read.length);
    if (written.length > 0 && written.buffer == read.buffer && written.offset == read.offset)
      continue;
    if (!add_read (races, read, error))
      return FALSE;
  }
  return TRUE;
}

gboolean
tutti_races_add (TuttiRaces *races, const TuttiOp *op, GError **error)
{
  Node *current = tutti_list_push (races->nodes);
  TuttiPiece piece;

  *current = (Node){ .op = op, .covers = races->first_op - 1, .precedes = op->id };
  races->current = current;
  races->searched = op->id;
  mark_needs (races, op);

  const uint64_t write = op->target.count > 0 ? record (races, (Access){ op->id, op->id, 0 }) : 0;
  for (TuttiWalk walk = tutti_walk (op->target); tutti_walk_next (&walk, &piece);)
    if (!add_write (races, piece, write, error))
      return FALSE;
  for (uint32_t i = 0; i < op->n_sources; i++)
    if (!add_source (races, op->sources[i], error))
      return FALSE;
  while (current->covers < op->id && node_of (races, current->covers + 1)->precedes == op->id)
    current->covers++;
  return TRUE;
}
