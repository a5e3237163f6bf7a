/* A study is what the shared options ask for: a cluster, limits, and the cases to work through. */
#pragma once

#include "algos/job/job.h"
#include "algos/select/select.h"
#include "cli/options/options.h"
#include "topologies/description/load.h"

typedef struct {
  TuttiRequest request; /* with its shape resolved, and its bytes as they were asked for */
  TuttiChoice choice;
} TuttiCase;

typedef struct {
  TuttiCluster *cluster;
  TuttiLimits limits;
  TuttiPlan *plan;        /* from --plan, or NULL */
  char *plan_path;        /* that file */
  gboolean has_bare_plan; /* its cluster is this one without the library that --for added */
  TuttiCounts *counts;    /* from --counts, or NULL */
  GArray *cases;          /* of TuttiCase: for each group, for each operator, each size */
} TuttiStudy;

/* All zero is what `sim` needs. */
typedef struct {
  const TuttiCluster *cluster; /* where the options name none, such as a launcher's hosts */
  const char *sizes;           /* in place of the usual default for --bytes */
  gboolean ignore_entries;     /* take from a plan only its cluster and limits */
  gboolean quiet;              /* no notes, as on all ranks but the first */
  enum { TUTTI_SIMULATED, TUTTI_ON_HOST, TUTTI_ON_GPUS } place; /* where the calls are made */
} TuttiStudyRules;

/* @rules may be NULL. Every case is a valid call, which any plan covers; whether its algorithm
 * fits shows in tutti_study_job(). */
TuttiStudy *tutti_study_new (const TuttiOptions *options, const TuttiStudyRules *rules,
                             GError **error);
void tutti_study_free (TuttiStudy *study);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiStudy, tutti_study_free)

static inline TuttiCase *
tutti_study_case (const TuttiStudy *study, guint index)
{
  return &g_array_index (study->cases, TuttiCase, index);
}

/* Gives each case the entry of the study's plan, with the case's own choice on top. */
gboolean tutti_study_follow_plan (TuttiStudy *study, gboolean quiet, GError **error);

/* Returns: (transfer full): the job of a case. It borrows @study. */
TuttiJob *tutti_study_job (const TuttiStudy *study, guint index, GError **error);

/* Returns: (transfer full): such as "allreduce of 1 MiB in groups of 4:2". */
char *tutti_study_describe (const TuttiStudy *study, const TuttiRequest *request);

/* Shows the progress bar with @share of the case @index done. */
void tutti_study_progress (const TuttiStudy *study, guint index, double share);

/* Reads --nodes and --devices-per-node. */
gboolean tutti_options_size (const TuttiOptions *options, TuttiClusterOverrides *overrides,
                             GError **error);

/* The cluster alone, for commands that need no more. @fallback, which may be NULL, serves where
 * the options name none. */
TuttiCluster *tutti_options_cluster (const TuttiOptions *options, const TuttiCluster *fallback,
                                     GError **error);
