/* How much the calls that are under way together slow each other on the links that they share. */
#pragma once

#include "sim/tenants/traffic.h"

typedef struct TuttiContention TuttiContention;

TuttiContention *tutti_contention_new (void);
void tutti_contention_free (TuttiContention *contention);

/* Takes @loads, and borrows the call's @timing on its own cluster. Returns: its number. */
int tutti_contention_add (TuttiContention *contention, const TuttiTiming *timing, GArray *loads);

/* Call it once all calls have been added. */
void tutti_contention_prepare (TuttiContention *contention);

/* @calls are in ascending order, and may repeat.
 * Returns: (transfer none): for each, its time over that of its timing; valid until the next call.
 */
const double *tutti_contention_solve (TuttiContention *contention, const int *calls, int n_calls,
                                      GError **error);
