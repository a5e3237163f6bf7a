/* Sendrecv calls involve only some ranks, and one rank may batch what another posts singly, so the
 * tags of a schedule mean nothing to the peer. Transfers are matched instead by the number of their
 * block among all that the pair has exchanged, and by their place in that block. */
#include "algos/recipe/algorithm.h"
#include "base/core/error.h"
#include "exec/engine/private.h"

/* A tag holds the block's number, then the piece's, then whether that piece is the last. */
#define BLOCK_OP (2 * TUTTI_MAX_LOOPS)

typedef struct {
  uint64_t tag; /* of its next piece */
  uint64_t left;
} OpenBlock;

struct TuttiPairing {
  TuttiPairCount *first; /* by peer: the communicator's counts before this run */
  GArray *tags;          /* by operation, counting blocks from the start of the call */
  gboolean is_sound;
};

static void
open_blocks (GQueue *queues, const TuttiBlock *blocks, int n_blocks)
{
  for (const TuttiBlock *block = blocks; block != NULL && block < blocks + n_blocks; block++) {
    const OpenBlock open = { queues[block->peer].length * BLOCK_OP, block->count };
    if (block->count > 0)
      g_queue_push_tail (&queues[block->peer], g_memdup2 (&open, sizeof open));
  }
}

/* Each loop moves a piece of every unfinished block of a peer, in their order. */
static gboolean
take_piece (GQueue *queue, uint64_t count, uint64_t *tag)
{
  g_autofree OpenBlock *block = g_queue_pop_head (queue);

  if (block == NULL || count > block->left)
    return FALSE;
  block->left -= count;
  *tag = block->tag | (block->left == 0);
  block->tag += 2;
  if (block->left > 0)
    g_queue_push_tail (queue, g_steal_pointer (&block));
  return TRUE;
}

static gboolean
list_tags (GArray *tags, TuttiSchedule *schedule, GQueue *sends, GQueue *recvs)
{
  for (uint64_t i = 0; i < tutti_schedule_writer (schedule)->n_loops; i++) {
    const TuttiLoop *loop = tutti_schedule_loop (schedule, i, NULL);
    if (loop == NULL)
      return FALSE;
    for (uint32_t j = 0; j < loop->n_ops; j++) {
      const TuttiOp *op = &loop->ops[j];
      GQueue *queues = op->kind == TUTTI_OP_SEND ? sends : recvs;
      uint64_t tag = 0;
      if (tutti_op_is_transfer (op) && !take_piece (&queues[op->peer], op->count, &tag))
        return FALSE;
      g_array_append_val (tags, tag);
    }
  }
  return TRUE;
}

TuttiPairing *
tutti_pairing_new (TuttiSchedule *schedule)
{
  const TuttiCall *call = tutti_schedule_call (schedule);
  g_autofree GQueue *sends = g_new0 (GQueue, call->n_ranks);
  g_autofree GQueue *recvs = g_new0 (GQueue, call->n_ranks);
  TuttiPairing *pairing = g_new (TuttiPairing, 1);

  open_blocks (sends, call->sends, call->n_sends);
  open_blocks (recvs, call->recvs, call->n_recvs);
  pairing->first = g_new0 (TuttiPairCount, call->n_ranks);
  pairing->tags = g_array_new (FALSE, FALSE, sizeof (uint64_t));
  pairing->is_sound = list_tags (pairing->tags, schedule, sends, recvs);
  for (int peer = 0; peer < call->n_ranks; peer++) {
    g_queue_clear_full (&sends[peer], g_free);
    g_queue_clear_full (&recvs[peer], g_free);
  }
  return pairing;
}

void
tutti_pairing_free (TuttiPairing *pairing)
{
  if (pairing == NULL)
    return;
  g_array_unref (pairing->tags);
  g_free (pairing->first);
  g_free (pairing);
}

void
tutti_pairing_start (TuttiPairing *pairing, TuttiComm *comm, const TuttiCall *call)
{
  const TuttiBlock *sends = call->sends, *recvs = call->recvs;

  if (!pairing->is_sound)
    tutti_comm_fail_all (comm, g_error_new (TUTTI_ERROR, TUTTI_ERROR_FAULTY,
                                            "a sendrecv schedule must send each block straight "
                                            "to its peer"));
  for (int i = 0; i < call->n_sends; i++)
    pairing->first[sends[i].peer].sent = comm->pairs[sends[i].peer].sent;
  for (int i = 0; i < call->n_recvs; i++)
    pairing->first[recvs[i].peer].received = comm->pairs[recvs[i].peer].received;
  for (int i = 0; i < call->n_sends; i++)
    comm->pairs[sends[i].peer].sent += sends[i].count > 0;
  for (int i = 0; i < call->n_recvs; i++)
    comm->pairs[recvs[i].peer].received += recvs[i].count > 0;
}

uint64_t
tutti_pairing_tag (const TuttiPairing *pairing, const TuttiOp *op)
{
  const TuttiPairCount *first = &pairing->first[op->peer];

  return g_array_index (pairing->tags, uint64_t, op->id - 1) +
         (op->kind == TUTTI_OP_SEND ? first->sent : first->received) * BLOCK_OP;
}

gboolean
tutti_pairing_has_begun (const TuttiComm *comm, int peer, const TuttiKey *key)
{
  return key->tag / BLOCK_OP < comm->pairs[peer].received;
}

gboolean
tutti_comm_probe (const TuttiComm *comm, int peer)
{
  const TuttiUnexpected *unexpected;

  if (peer == comm->rank)
    return FALSE;
  /* A connection opens once both ends want it. */
  tutti_connection_to (comm->engine, comm->members[peer]);
  TUTTI_FOREACH_LANE (connection, comm->engine, comm->members[peer])
    TAILQ_FOREACH (unexpected, &connection->unexpected_sends, entry) {
      const TuttiKey *key = &unexpected->frame.key;
      if (key->comm == comm->id && key->sequence == 0 && !tutti_pairing_has_begun (comm, peer, key))
        return TRUE;
    }
  return FALSE;
}
