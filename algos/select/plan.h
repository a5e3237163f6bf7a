/* A plan gives a choice for each group shape, operator and size range on one cluster.
 * docs/reference/plans.md describes its file. */
#pragma once

#include "algos/call/call.h"
#include "algos/recipe/recipe.h"

#define TUTTI_MAX_PLAN_ENTRIES 65536

/* A size that was tuned, and the time predicted for it. */
typedef struct {
  uint64_t bytes;
  double time_us;
} TuttiPlanPoint;

typedef struct {
  TuttiShape shape; /* resolved */
  TuttiOperator op;
  uint64_t min_bytes, max_bytes; /* both included; sizes as tutti_call_bytes() gives them */
  TuttiChoice choice;            /* a file's path is absolute */
  TuttiChoice general;           /* for where `vendor` or `synth` cannot serve; else open */
  GArray *points;                /* of TuttiPlanPoint, ascending, inside the range */
} TuttiPlanEntry;

typedef struct {
  TuttiCluster *cluster;
  uint64_t buffer_bytes;
  gboolean deterministic;
  GArray *entries; /* of TuttiPlanEntry, in order of shape, operator and size; none overlap */
} TuttiPlan;

/* What the tuner found for one size. */
typedef struct {
  uint64_t asked_bytes; /* before rounding down */
  uint64_t bytes;
  TuttiChoice choice, general;
  double seconds;
} TuttiPlanSample;

/* An empty plan, with a copy of @cluster. */
TuttiPlan *tutti_plan_new (const TuttiCluster *cluster, uint64_t buffer_bytes,
                           gboolean deterministic, GError **error);
void tutti_plan_free (TuttiPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiPlan, tutti_plan_free)

static inline TuttiPlanEntry *
tutti_plan_entry (const TuttiPlan *plan, guint index)
{
  return &g_array_index (plan->entries, TuttiPlanEntry, index);
}

/* Orders entries by shape, operator and first size. */
int tutti_plan_entry_compare (const void *a, const void *b);

static inline gboolean
tutti_plan_entry_serves (const TuttiPlanEntry *entry, TuttiShape shape, TuttiOperator op)
{
  return entry->op == op && entry->shape.size == shape.size && entry->shape.stride == shape.stride;
}

/* Returns: what @entry says to whatever executes it. */
TuttiChoice tutti_plan_entry_choice (const TuttiPlanEntry *entry, TuttiTarget target);

/* The same, for a call that its own choice cannot serve. */
TuttiChoice tutti_plan_entry_general (const TuttiPlanEntry *entry, TuttiTarget target);

/* Returns: the entry that covers the call, or NULL. @shape is resolved. */
const TuttiPlanEntry *tutti_plan_find (const TuttiPlan *plan, TuttiShape shape, TuttiOperator op,
                                       uint64_t bytes);

/* Covers the sizes from the first of the ascending @samples to the last, however a data type
 * rounds them, in place of what covered those before. Neighbours meet at their geometric mean. */
void tutti_plan_add (TuttiPlan *plan, TuttiShape shape, TuttiOperator op,
                     const TuttiPlanSample *samples, int n_samples);

/* Lets @revise change the choices and the predicted time of each tuned size. It gets the part of an
 * entry that is nearest to that size, or the whole of an entry that has none. */
typedef void (*TuttiPlanRevise) (TuttiPlanEntry *part, void *data);
void tutti_plan_revise (TuttiPlan *plan, TuttiPlanRevise revise, void *data);

/* Returns: (transfer full): such as "allreduce from 1 KiB to 1 GiB on all 32 ranks". */
char *tutti_plan_describe (const TuttiPlan *plan);

/* The paths of algorithm files in @text are relative to @folder. */
TuttiPlan *tutti_plan_parse (const char *text, const char *folder, GError **error);
TuttiPlan *tutti_plan_load (const char *path, GError **error);
gboolean tutti_plan_save (const TuttiPlan *plan, const char *path, GError **error);

/* For ranks to compare: of all that decides a schedule, and so not of the file's layout, its
 * predicted times, or where an algorithm file with a digest lies. */
uint64_t tutti_plan_digest (const TuttiPlan *plan);
