#include "algos/select/argcheck.h"

#include "algos/select/auto.h"
#include "base/core/arith.h"
#include "base/core/error.h"

#include <string.h>

const TuttiLimits tutti_argcheck_limits = { .buffer_bytes = 4 << 20 };

static gboolean
has_uneven_blocks (const TuttiCall *call)
{
  return tutti_operator_lists_blocks (call->op) && call->op != TUTTI_SENDRECV;
}

gboolean
tutti_argcheck_applies (const TuttiCall *call)
{
  /* A call that is empty on all ranks sends nothing at all. */
  if (call->n_ranks == 1 || (!tutti_operator_hides_size (call->op) && tutti_call_bytes (call) == 0))
    return FALSE;
  return tutti_operator_has_root (call->op) || has_uneven_blocks (call);
}

TuttiCall
tutti_argcheck_call (const TuttiCall *call)
{
  const gboolean sums = has_uneven_blocks (call);

  return (TuttiCall){ .op = sums ? TUTTI_ALLREDUCE : TUTTI_BARRIER,
                      .dtype = TUTTI_UINT64,
                      .rank = call->rank,
                      .n_ranks = call->n_ranks,
                      .in_place = sums,
                      .count = sums ? 2 * (uint64_t) call->n_ranks : 0 };
}

TuttiRecipe *
tutti_argcheck_recipe (const TuttiTeam *team, const TuttiCall *call, GError **error)
{
  const TuttiCall check = tutti_argcheck_call (call);
  const TuttiChoice open = tutti_choice_open ();

  return tutti_recipe_new (team, &check, &open, tutti_argcheck_limits, error);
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

void
tutti_argcheck_write (const TuttiCall *call, uint64_t *balances)
{
  const int own = call->rank;

  if (!has_uneven_blocks (call))
    return;
  memset (balances, 0, 2 * (size_t) call->n_ranks * sizeof *balances);
  for (int peer = 0; peer < call->n_ranks; peer++) {
    book (call, balances, own, peer,
          call->n_sends > 0 ? call->sends[peer].count : call->recvs[own].count, 1);
    book (call, balances, peer, own,
          call->n_recvs > 0 ? call->recvs[peer].count : call->sends[own].count, -1);
  }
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
tutti_argcheck_verify (const TuttiCall *call, const uint64_t *balances, GError **error)
{
  const int sender = has_uneven_blocks (call) ? find_balance (balances, call->n_ranks, 0) : -1;

  return sender < 0 ||
         tutti_fail (error, TUTTI_ERROR_MISMATCH,
                     "ranks disagree on the counts of %s: rank %d sends another count than rank %d "
                     "expects",
                     tutti_operator_names[call->op], sender,
                     find_balance (balances + call->n_ranks, call->n_ranks, balances[sender]));
}
