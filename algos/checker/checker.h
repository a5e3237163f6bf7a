/* Proves schedules right by running them on symbols: every output element ends with exactly the
 * right contributions, with no deadlock, race, stale read or access out of bounds, in any order of
 * execution and without assuming that a transport buffers anything. */
#pragma once

#include "algos/checker/proof.h"

/* @schedules are those of one team's ranks, in order. The first fault becomes a
 * TUTTI_ERROR_FAULTY that names the rank and the operation. To lack one of the guarantees in
 * @required is a fault too. */
gboolean tutti_prove (TuttiSchedule *const *schedules, int n_ranks, unsigned required,
                      TuttiProof *proof, GError **error);
