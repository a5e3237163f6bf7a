#include "algos/schedule/cursor.h"

#include "base/core/arith.h"
#include "base/core/list.h"

typedef struct Slot Slot;

typedef struct Edge {
  struct Node *waiter;
  struct Edge *next;
} Edge;

typedef struct Node {
  const TuttiOp *op;
  Slot *slot;
  Edge first_waiter, *last_waiter; /* most have only one, which then costs no further cache line */
  struct Node *next_ready;
  uint32_t n_awaited, n_awaited_at_first;
  gboolean complete;
} Node;

/* A loop in flight. It owns the further edges that lead to its operations. */
struct Slot {
  TuttiOpId first_id;
  uint32_t n_incomplete;
  TUTTI_LIST (Node) nodes;
  TUTTI_LIST (Edge) edges;
};

struct TuttiCursor {
  TuttiSchedule *schedule;
  uint64_t n_loops, n_admitted, n_retired;
  TuttiOpId next_id;
  uint64_t seed, hash;
  Node *first_ready, *last_ready;
  Slot *newest;
  GError *fault;
  uint32_t n_slots, oldest; /* the slots form a ring */
  Slot slots[];
};

TuttiCursor *
tutti_cursor_new (TuttiSchedule *schedule)
{
  const TuttiWriter *writer = tutti_schedule_writer (schedule);
  const uint32_t n_slots = MIN ((uint64_t) writer->window, writer->n_loops);
  TuttiCursor *cursor = g_malloc0 (sizeof *cursor + n_slots * sizeof (Slot));

  cursor->schedule = schedule;
  cursor->n_loops = writer->n_loops;
  cursor->n_slots = n_slots;
  cursor->seed = tutti_schedule_hash_seed (schedule);
  tutti_cursor_rewind (cursor);
  return cursor;
}

void
tutti_cursor_free (TuttiCursor *cursor)
{
  if (cursor == NULL)
    return;
  for (uint32_t i = 0; i < cursor->n_slots; i++) {
    g_free (cursor->slots[i].nodes.items);
    g_free (cursor->slots[i].edges.items);
  }
  g_clear_error (&cursor->fault);
  g_free (cursor);
}

/* The slot of the loop that is @age loops younger than the oldest in flight. */
static Slot *
slot_at (TuttiCursor *cursor, uint32_t age)
{
  const uint32_t index = cursor->oldest + age;
  return &cursor->slots[index < cursor->n_slots ? index : index - cursor->n_slots];
}

/* Returns: NULL if the operation's loop has retired. */
static Node *
find_node (TuttiCursor *cursor, TuttiOpId id)
{
  if (G_LIKELY (id >= cursor->newest->first_id))
    return &cursor->newest->nodes.items[id - cursor->newest->first_id];

  /* A chain has up to a thousand loops in flight. */
  uint32_t age = 0, span = cursor->n_admitted - cursor->n_retired;
  if (span == 0 || id < slot_at (cursor, 0)->first_id)
    return NULL;
  for (; span > 1; span -= span / 2)
    if (slot_at (cursor, age + span / 2)->first_id <= id)
      age += span / 2;

  Slot *slot = slot_at (cursor, age);
  return &slot->nodes.items[id - slot->first_id];
}

static void
make_ready (TuttiCursor *cursor, Node *node)
{
  if (cursor->first_ready == NULL)
    cursor->first_ready = node;
  else
    cursor->last_ready->next_ready = node;
  cursor->last_ready = node;
}

static void
await_needs (TuttiCursor *cursor, Node *node)
{
  for (uint32_t i = 0; i < node->op->n_needs; i++) {
    Node *needed = find_node (cursor, node->op->needs[i]);
    if (needed == NULL || needed->complete)
      continue;

    Edge *edge = &needed->first_waiter;
    if (edge->waiter != NULL)
      edge = needed->last_waiter->next = &node->slot->edges.items[node->slot->edges.length++];
    *edge = (Edge){ node, NULL };
    needed->last_waiter = edge;
    node->n_awaited++;
  }
  node->n_awaited_at_first = node->n_awaited;
  if (node->n_awaited == 0)
    make_ready (cursor, node);
}

static void
admit (TuttiCursor *cursor, const TuttiLoop *loop)
{
  Slot *slot = slot_at (cursor, cursor->n_admitted++ - cursor->n_retired);
  size_t n_edges = 0;

  for (uint32_t i = 0; i < loop->n_ops; i++)
    n_edges += loop->ops[i].n_needs;
  tutti_list_reserve (slot->nodes, loop->n_ops);
  tutti_list_reserve (slot->edges, n_edges);
  cursor->newest = slot;
  slot->nodes.length = loop->n_ops;
  slot->edges.length = 0;
  slot->first_id = cursor->next_id;
  slot->n_incomplete = loop->n_ops;
  cursor->next_id += loop->n_ops;
  cursor->hash = tutti_mix (cursor->hash, loop->hash);
  for (uint32_t i = 0; i < loop->n_ops; i++) {
    slot->nodes.items[i] = (Node){ .op = &loop->ops[i], .slot = slot };
    await_needs (cursor, &slot->nodes.items[i]);
  }
}

/* A schedule of one loop has the same graph in every pass. */
static void
readmit (TuttiCursor *cursor, Slot *slot)
{
  Node *nodes = slot->nodes.items;
  const size_t n_nodes = slot->nodes.length;

  slot->n_incomplete = n_nodes;
  for (Node *node = nodes; node < nodes + n_nodes; node++) {
    node->next_ready = NULL;
    node->n_awaited = node->n_awaited_at_first;
    if (node->n_awaited == 0)
      make_ready (cursor, node);
  }
}

void
tutti_cursor_rewind (TuttiCursor *cursor)
{
  cursor->n_retired = 0;
  cursor->first_ready = NULL;
  if (cursor->n_loops == 1 && cursor->n_admitted == 1 && cursor->newest->nodes.length > 0) {
    readmit (cursor, cursor->newest);
    return;
  }
  cursor->n_admitted = 0;
  cursor->oldest = 0;
  cursor->next_id = 1;
  cursor->hash = cursor->seed;
  g_clear_error (&cursor->fault);
}

/* Moves the window as far as complete loops allow. */
static G_GNUC_NO_INLINE void
slide (TuttiCursor *cursor)
{
  while (cursor->fault == NULL) {
    const uint64_t n_open = cursor->n_admitted - cursor->n_retired;

    if (n_open > 0 && slot_at (cursor, 0)->n_incomplete == 0) {
      cursor->oldest = slot_at (cursor, 1) - cursor->slots;
      cursor->n_retired++;
    } else if (n_open < cursor->n_slots && cursor->n_admitted < cursor->n_loops) {
      const TuttiLoop *loop =
          tutti_schedule_loop (cursor->schedule, cursor->n_admitted, &cursor->fault);
      if (loop != NULL)
        admit (cursor, loop);
    } else {
      return;
    }
  }
}

static gboolean
may_slide (const TuttiCursor *cursor)
{
  return cursor->n_loops > 1 || cursor->n_admitted == 0 || cursor->newest->n_incomplete == 0;
}

static void
complete_node (TuttiCursor *cursor, Node *node)
{
  node->complete = TRUE;
  node->slot->n_incomplete--;
  if (node->first_waiter.waiter == NULL)
    return;
  for (const Edge *edge = &node->first_waiter; edge != NULL; edge = edge->next)
    if (--edge->waiter->n_awaited == 0)
      make_ready (cursor, edge->waiter);
}

const TuttiOp *
tutti_cursor_next (TuttiCursor *cursor)
{
  for (;;) {
    if (cursor->first_ready == NULL && may_slide (cursor))
      slide (cursor);
    if (cursor->first_ready == NULL || cursor->fault != NULL)
      return NULL;

    Node *node = cursor->first_ready;
    cursor->first_ready = node->next_ready;
    if (node->op->kind != TUTTI_OP_JOIN)
      return node->op;
    complete_node (cursor, node);
  }
}

void
tutti_cursor_complete (TuttiCursor *cursor, const TuttiOp *op)
{
  complete_node (cursor, find_node (cursor, op->id));
}

void
tutti_cursor_prefetch (TuttiCursor *cursor, const TuttiOp *op)
{
  enum { AHEAD = 2 };
  const Slot *slot = cursor->newest;
  const uint64_t index = op->id - slot->first_id;

  if (op->id < slot->first_id || index + AHEAD >= slot->nodes.length)
    return;
  __builtin_prefetch (&slot->nodes.items[index + AHEAD].n_awaited);
  __builtin_prefetch (&op[AHEAD].id);
  __builtin_prefetch (&op[AHEAD].count);
}

const TuttiOp *
tutti_cursor_waiter (TuttiCursor *cursor, const TuttiOp *op)
{
  const Node *waiter = find_node (cursor, op->id)->first_waiter.waiter;

  return waiter != NULL ? waiter->op : NULL;
}

const TuttiOp *
tutti_cursor_claim_reduce (TuttiCursor *cursor, const TuttiOp *recv)
{
  Node *waiter = find_node (cursor, recv->id)->first_waiter.waiter;

  if (waiter == NULL || waiter->n_awaited > 1 || waiter->op->kind != TUTTI_OP_REDUCE ||
      tutti_op_source_from (waiter->op, recv) < 0)
    return NULL;
  waiter->n_awaited++;
  return waiter->op;
}

gboolean
tutti_cursor_finished (const TuttiCursor *cursor)
{
  return cursor->n_retired == cursor->n_loops;
}

const GError *
tutti_cursor_fault (const TuttiCursor *cursor)
{
  return cursor->fault;
}

uint64_t
tutti_cursor_hash (const TuttiCursor *cursor)
{
  return cursor->hash;
}
