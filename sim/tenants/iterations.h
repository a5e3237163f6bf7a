/* The two ways to run tenants, and the count of their iterations, which both keep. */
#pragma once

#include "sim/tenants/tenancy.h"

/* One run of @n_tenants tenants from @first on. All start at time 0. */
typedef struct {
  const TuttiTenancy *tenancy;
  int first, n_tenants;
  uint64_t n_wanted;
  TuttiTenantTimes *times; /* of all tenants; the run sets all but `alone` */
  int n_finished;          /* the tenants that have made @n_wanted */
  uint64_t n_counted;      /* iterations towards that */
  unsigned shortcuts;
} TuttiIterations;

static inline gboolean
tutti_iterations_are_done (const TuttiIterations *run)
{
  return run->n_finished == run->n_tenants;
}

/* Counts an iteration that has just ended. Returns: whether the tenant must start another. */
gboolean tutti_iterations_count (TuttiIterations *run, int tenant, double seconds);

gboolean tutti_iterate_ranks (TuttiIterations *run, GError **error);

/* What the runs of whole calls have in common. */
typedef struct TuttiCallSharing TuttiCallSharing;

TuttiCallSharing *tutti_call_sharing_new (const TuttiTenancy *tenancy, GError **error);
void tutti_call_sharing_free (TuttiCallSharing *sharing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCallSharing, tutti_call_sharing_free)

gboolean tutti_iterate_calls (TuttiIterations *run, TuttiCallSharing *sharing, GError **error);
