/* The checker, for tests that expect all ranks to get the same bits. */
#pragma once

#include "algos/checker/checker.h"

/* @hash may be NULL. */
static inline gboolean
check_schedules (TuttiSchedule *const *schedules, int n_ranks, uint64_t *hash, GError **error)
{
  TuttiProof proof;

  if (!tutti_prove (schedules, n_ranks, TUTTI_SAME_BITS, &proof, error))
    return FALSE;
  if (hash != NULL)
    *hash = proof.hash;
  return TRUE;
}
