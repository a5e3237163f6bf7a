#include "exec/gpu/rounds/allowance.h"

#include "base/core/arith.h"

enum {
  CALLS_A_RANK = 64,  /* a new size is earned by this many calls for each rank */
  SAVED_RANKS = 8192, /* at most the sizes of about a second are saved up, and are at the start */
  MIN_SAVED_SIZES = 64,
  MAX_ADMITTED = 512, /* the cache of launches holds each, in place and not */
};

struct TuttiAllowance {
  uint64_t credit, most, price; /* in calls */
  uint64_t keys[MAX_ADMITTED];  /* a ring */
  uint64_t n_admitted;
  GHashTable *admitted; /* points to those */
};

TuttiAllowance *
tutti_allowance_new (int n_ranks)
{
  TuttiAllowance *allowance = g_new0 (TuttiAllowance, 1);

  allowance->price = (uint64_t) CALLS_A_RANK * n_ranks;
  allowance->credit = allowance->most =
      allowance->price * MAX (SAVED_RANKS / n_ranks, MIN_SAVED_SIZES);
  allowance->admitted = g_hash_table_new (g_int64_hash, g_int64_equal);
  return allowance;
}

void
tutti_allowance_free (TuttiAllowance *allowance)
{
  g_hash_table_unref (allowance->admitted);
  g_free (allowance);
}

static uint64_t
key_of (const TuttiCall *call)
{
  uint64_t key = tutti_mix (tutti_mix (call->op << 16 | call->dtype << 8 | call->redop, call->root),
                            call->count);

  for (int i = 0; i < call->n_sends; i++)
    key = tutti_mix (key, call->sends[i].count);
  for (int i = 0; i < call->n_recvs; i++)
    key = tutti_mix (key, call->recvs[i].count);
  return key;
}

gboolean
tutti_allowance_admits (TuttiAllowance *allowance, const TuttiCall *call)
{
  const uint64_t key = key_of (call);

  allowance->credit = MIN (allowance->credit + 1, allowance->most);
  if (g_hash_table_contains (allowance->admitted, &key))
    return TRUE;
  if (allowance->credit < allowance->price)
    return FALSE;

  uint64_t *oldest = &allowance->keys[allowance->n_admitted % MAX_ADMITTED];
  if (allowance->n_admitted++ >= MAX_ADMITTED)
    g_hash_table_remove (allowance->admitted, oldest);
  *oldest = key;
  g_hash_table_add (allowance->admitted, oldest);
  allowance->credit -= allowance->price;
  return TRUE;
}
