#include "algos/export/msccl-blocks.h"

typedef struct {
  int block, step;
} BlockStep;

/* The last write of a chunk, if @written, and the reads since. */
typedef struct {
  gboolean written;
  BlockStep writer;
  GArray *readers;
} History;

static void
clear_history (gpointer data)
{
  g_clear_pointer (&((History *) data)->readers, g_array_unref);
}

static void
clear_block (gpointer data)
{
  TuttiMscclBlock *block = data;

  g_array_unref (block->steps);
  g_array_unref (block->passed);
}

void
tutti_msccl_rank_init (TuttiMscclRank *rank)
{
  rank->blocks = g_array_new (FALSE, FALSE, sizeof (TuttiMscclBlock));
  g_array_set_clear_func (rank->blocks, clear_block);
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++) {
    rank->history[buffer] = g_array_new (FALSE, TRUE, sizeof (History));
    g_array_set_clear_func (rank->history[buffer], clear_history);
  }
}

void
tutti_msccl_rank_clear (TuttiMscclRank *rank)
{
  g_array_unref (rank->blocks);
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    g_array_unref (rank->history[buffer]);
}

static TuttiMscclBlock *
block_at (const TuttiMscclRank *rank, int index)
{
  return &g_array_index (rank->blocks, TuttiMscclBlock, index);
}

static int
find_block (TuttiMscclRank *rank, int send_peer, int recv_peer)
{
  for (int i = 0; i < (int) rank->blocks->len; i++)
    if (block_at (rank, i)->send_peer == send_peer && block_at (rank, i)->recv_peer == recv_peer)
      return i;

  const TuttiMscclBlock block = { send_peer, recv_peer,
                                  g_array_new (FALSE, FALSE, sizeof (TuttiMscclBlockStep)),
                                  g_array_new (FALSE, TRUE, sizeof (int)) };
  g_array_append_val (rank->blocks, block);
  return (int) rank->blocks->len - 1;
}

static History *
history_of (TuttiMscclRank *rank, TuttiBuffer buffer, uint64_t chunk)
{
  GArray *chunks = rank->history[buffer];

  if (chunk >= chunks->len)
    g_array_set_size (chunks, chunk + 1);
  History *history = &g_array_index (chunks, History, chunk);
  if (history->readers == NULL)
    history->readers = g_array_new (FALSE, FALSE, sizeof (BlockStep));
  return history;
}

static void
need (int *needed, BlockStep place)
{
  needed[place.block] = MAX (needed[place.block], place.step + 1);
}

static void
find_needs (TuttiMscclRank *rank, TuttiPiece piece, gboolean writes, int *needed)
{
  for (uint64_t chunk = piece.offset; chunk < piece.offset + piece.length; chunk++) {
    const History *history = history_of (rank, piece.buffer, chunk);
    if (history->written)
      need (needed, history->writer);
    for (guint i = 0; writes && i < history->readers->len; i++)
      need (needed, g_array_index (history->readers, BlockStep, i));
  }
}

static void
remember (TuttiMscclRank *rank, TuttiPiece piece, gboolean writes, BlockStep place)
{
  for (uint64_t chunk = piece.offset; chunk < piece.offset + piece.length; chunk++) {
    History *history = history_of (rank, piece.buffer, chunk);
    if (writes)
      *history = (History){ TRUE, place, g_array_set_size (history->readers, 0) };
    else
      g_array_append_val (history->readers, place);
  }
}

void
tutti_msccl_rank_add (TuttiMscclRank *rank, int send_peer, int recv_peer, const char *type,
                      TuttiPiece source, TuttiPiece target)
{
  const int index = find_block (rank, send_peer, recv_peer), n_blocks = (int) rank->blocks->len;
  TuttiMscclBlock *block = block_at (rank, index);
  TuttiMscclBlockStep step = { type, source, target, -1, -1, FALSE };
  g_autofree int *needed = g_new0 (int, n_blocks);

  find_needs (rank, source, FALSE, needed);
  find_needs (rank, target, TRUE, needed);
  g_array_set_size (block->passed, n_blocks);
  for (int other = 0; other < n_blocks; other++) {
    if (other == index || needed[other] <= g_array_index (block->passed, int, other))
      continue;
    /* A step has one dependency, so the others go to empty steps before it. */
    if (step.awaited_block >= 0) {
      const TuttiMscclBlockStep wait = { "nop", .awaited_block = step.awaited_block,
                                         .awaited_step = step.awaited_step };
      g_array_append_val (block->steps, wait);
    }
    step.awaited_block = other;
    step.awaited_step = needed[other] - 1;
    g_array_index (block->passed, int, other) = needed[other];
    g_array_index (block_at (rank, other)->steps, TuttiMscclBlockStep, step.awaited_step)
        .is_awaited = TRUE;
  }

  const BlockStep place = { index, (int) block->steps->len };
  g_array_append_val (block->steps, step);
  remember (rank, source, FALSE, place);
  remember (rank, target, TRUE, place);
}
