/* In some calls a rank does not hear from every other, and would not notice that they disagree: two
 * roots of a broadcast both only send. Such a call is preceded by a small one that all take part
 * in, under the signature of the call itself. */
#pragma once

#include "algos/call.h"

gboolean tutti_needs_confirming (const TuttiCall *call);

/* Returns: the call that confirms @call, in place on @balances, which hold two numbers a rank. */
TuttiCall tutti_confirmation_of (const TuttiCall *call, uint64_t *balances);

/* Afterwards: fails if what one rank sends is not what another expects. */
gboolean tutti_confirmation_check (const TuttiCall *call, const uint64_t *balances, GError **error);
