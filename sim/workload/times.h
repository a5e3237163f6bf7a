/* How long calls take on a cluster, alone and beside each other. Each is worked out once. */
#pragma once

#include "algos/select/select.h"
#include "sim/workload/overlap.h"

/* Where and how a workload runs. */
typedef struct {
  const TuttiCluster *cluster;
  const TuttiPlan *plan; /* or NULL */
  TuttiChoice choice;    /* wins over the plan, for the operators that its algorithm has */
  TuttiLimits limits;
  TuttiFold fold;
  gboolean wants_hashes; /* even where folding makes them extra work */
} TuttiSetup;

/* Returns: (transfer full): the recipe of one rank's call. */
TuttiRecipe *tutti_setup_recipe (const TuttiSetup *setup, const TuttiTeam *team,
                                 const TuttiCall *call, GError **error);

/* The setup's choice, or an open one if its algorithm lacks @op. */
TuttiChoice tutti_setup_choice (const TuttiSetup *setup, TuttiOperator op);

/* Adds (transfer full) text to @list for each shortcut and approximation. */
void tutti_shortcuts_describe (unsigned shortcuts, GPtrArray *list);

typedef struct {
  const TuttiSetup *setup;
  gboolean estimates;
  GHashTable *timings; /* by request */
  GHashTable *teams;   /* by shape, for the level profiles that they keep */
  /* Set before the first call: large calls take their algorithm's closed form where no group is in
   * another's way, and only small pairs are simulated together. */
  gboolean is_brief;
} TuttiTimes;

/* Borrows @setup. With @estimates nothing is simulated, and calls do not slow each other. */
TuttiTimes *tutti_times_new (const TuttiSetup *setup, gboolean estimates);
void tutti_times_free (TuttiTimes *times);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTimes, tutti_times_free)

/* Returns: (transfer none): the call as all siblings of its shape make it at once. */
TuttiTiming *tutti_times_get (TuttiTimes *times, const TuttiRequest *request, GError **error);
