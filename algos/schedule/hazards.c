#include "algos/schedule/hazards.h"

#include <string.h>

static const TuttiAccess *
find_access (const TuttiHazards *hazards, uint64_t number)
{
  return number > hazards->n_forgotten ? &hazards->accesses.items[number - hazards->n_forgotten - 1]
                                       : NULL;
}

static uint64_t
add_access (TuttiHazards *hazards, TuttiAccess access)
{
  *tutti_list_push (hazards->accesses) = access;
  return hazards->n_forgotten + hazards->accesses.length;
}

static void
add_need (TuttiOpIds *needs, TuttiOpId op)
{
  if (needs->length == 0 || needs->items[needs->length - 1] != op)
    *tutti_list_push (*needs) = op;
}

void
tutti_hazards_read (TuttiHazards *hazards, TuttiOpId op, TuttiRange range, TuttiOpIds *needs)
{
  uint64_t extended = UINT64_MAX, extension = 0; /* pieces with one history share one access */
  TuttiPiece piece;

  for (TuttiWalk walk = tutti_walk (range); tutti_walk_next (&walk, &piece);) {
    TuttiIntervals *newest = &hazards->newest[piece.buffer];
    size_t first, last;

    tutti_intervals_isolate (newest, piece.offset, piece.offset + piece.length, &first, &last);
    for (size_t i = first; i < last; i++) {
      if (newest->stretches[i].value != extended) {
        extended = newest->stretches[i].value;
        const TuttiAccess *earlier = find_access (hazards, extended);
        const TuttiOpId writer = earlier != NULL ? earlier->writer : TUTTI_NO_OP;
        add_need (needs, writer);
        extension = add_access (hazards, (TuttiAccess){ op, writer, extended });
      }
      newest->stretches[i].value = extension;
    }
  }
}

/* The readers since the last write, or else that write: they all follow it anyway. */
static void
need_chain (const TuttiHazards *hazards, uint64_t number, TuttiOpIds *needs)
{
  const TuttiAccess *access = find_access (hazards, number);

  while (access != NULL) {
    add_need (needs, access->op);
    access = find_access (hazards, access->earlier);
    if (access != NULL && access->op == access->writer)
      break;
  }
}

void
tutti_hazards_write (TuttiHazards *hazards, TuttiOpId op, TuttiRange range, TuttiOpIds *needs)
{
  const uint64_t write = add_access (hazards, (TuttiAccess){ op, op, 0 });
  TuttiPiece piece;

  for (TuttiWalk walk = tutti_walk (range); tutti_walk_next (&walk, &piece);) {
    TuttiIntervals *newest = &hazards->newest[piece.buffer];
    size_t first, last;

    tutti_intervals_isolate (newest, piece.offset, piece.offset + piece.length, &first, &last);
    for (size_t i = first; i < last; i++) {
      need_chain (hazards, newest->stretches[i].value, needs);
      newest->stretches[i].value = write;
    }
  }
}

void
tutti_hazards_forget (TuttiHazards *hazards, TuttiOpId op)
{
  TuttiAccess *accesses = hazards->accesses.items;
  size_t old = 0;

  while (old < hazards->accesses.length && accesses[old].op < op)
    old++;
  if (old == 0)
    return;
  hazards->accesses.length -= old;
  hazards->n_forgotten += old;
  memmove (accesses, accesses + old, hazards->accesses.length * sizeof *accesses);
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    tutti_intervals_prune (&hazards->newest[buffer], hazards->n_forgotten + 1);
}

void
tutti_hazards_clear (TuttiHazards *hazards)
{
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++)
    tutti_intervals_clear (&hazards->newest[buffer]);
  g_free (hazards->accesses.items);
  *hazards = (TuttiHazards){ 0 };
}
