#include "exec/api/confirm.h"

#include "base/arith.h"
#include "base/error.h"

#include <string.h>

static gboolean
has_uneven_blocks (const TuttiCall *call)
{
  return tutti_operator_lists_blocks (call->op) && call->op != TUTTI_SENDRECV;
}

gboolean
tutti_needs_confirming (const TuttiCall *call)
{
  return call->n_ranks > 1 && (tutti_operator_has_root (call->op) || has_uneven_blocks (call));
}

/* The sender of a block adds a digest of it to the balances of both ends, and its receiver takes
 * that off again. */
static void
book (const TuttiCall *call, uint64_t *balances, int from, int to, uint64_t count, int sign)
{
  const uint64_t digest = tutti_mix (tutti_mix (tutti_mix (0, from), to), count);

  balances[from] += sign * digest;
  balances[call->n_ranks + to] += sign * digest;
}

TuttiCall
tutti_confirmation_of (const TuttiCall *call, uint64_t *balances)
{
  const int own = call->rank;
  TuttiCall confirmation = { .op = TUTTI_BARRIER, .rank = own, .n_ranks = call->n_ranks };

  if (!has_uneven_blocks (call))
    return confirmation;
  confirmation.op = TUTTI_ALLREDUCE;
  confirmation.dtype = TUTTI_UINT64;
  confirmation.in_place = TRUE;
  confirmation.count = 2 * (uint64_t) call->n_ranks;
  memset (balances, 0, confirmation.count * sizeof *balances);
  for (int peer = 0; peer < call->n_ranks; peer++) {
    book (call, balances, own, peer,
          call->n_sends > 0 ? call->sends[peer].count : call->recvs[own].count, 1);
    book (call, balances, peer, own,
          call->n_recvs > 0 ? call->recvs[peer].count : call->sends[own].count, -1);
  }
  return confirmation;
}

/* Returns: the first rank whose balance is @wanted, or else the first that has any; or -1. */
static int
find_balance (const uint64_t *balances, int n_ranks, uint64_t wanted)
{
  int first = -1;

  for (int rank = n_ranks - 1; rank >= 0; rank--) {
    if (balances[rank] != 0 && balances[rank] == wanted)
      return rank;
    if (balances[rank] != 0)
      first = rank;
  }
  return first;
}

gboolean
tutti_confirmation_check (const TuttiCall *call, const uint64_t *balances, GError **error)
{
  const int sender = has_uneven_blocks (call) ? find_balance (balances, call->n_ranks, 0) : -1;

  return sender < 0 ||
         tutti_fail (error, TUTTI_ERROR_MISMATCH,
                     "ranks disagree on the counts of %s: rank %d sends another count than rank %d "
                     "expects",
                     tutti_operator_names[call->op], sender,
                     find_balance (balances + call->n_ranks, call->n_ranks, balances[sender]));
}
