/* What capacity, replay and tune share in working on a workload. */
#pragma once

#include "cli/options/study.h"
#include "sim/workload/replay.h"

#define TUTTI_OPTIONS_WORKLOAD                                                                     \
  (TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_CHOICE | TUTTI_OPTIONS_PLAN | TUTTI_OPTIONS_FOLD |        \
   TUTTI_OPTIONS_FORMAT)

/* A study whose one case serves only to carry the choice that was asked for. */
TuttiStudy *tutti_workload_study (const TuttiOptions *options, GError **error);

/* Whether the options name a preset, and leave its size as it comes. */
gboolean tutti_options_size_is_open (const TuttiOptions *options);

/* Gives the study's cluster @nodes of @per_node devices. */
gboolean tutti_study_resize (TuttiStudy *study, int nodes, int per_node, GError **error);

/* The same, with a note, for @n_ranks, which must fill part of one node or whole nodes. */
gboolean tutti_study_fit (TuttiStudy *study, int n_ranks, GError **error);

/* Reads the workload at @paths, and fits the study's cluster to it. */
TuttiWorkload *tutti_study_load_workload (TuttiStudy *study, const TuttiOptions *options,
                                          char *const *paths, GError **error);

/* Borrows from @study, as it is now. */
TuttiSetup tutti_study_setup (const TuttiStudy *study, const TuttiOptions *options);

/* Makes the distinct calls of @workload the study's cases. */
gboolean tutti_study_take_calls (TuttiStudy *study, const TuttiSetup *setup,
                                 const TuttiWorkload *workload, GError **error);

/* Sets the columns limiting_link and approximations. @texts may already hold some, and gets the
 * rest.
 */
void tutti_results_caveats (TuttiTable *table, TuttiLinkClass limit, unsigned shortcuts,
                            GPtrArray *texts);

/* Only the latter column. */
void tutti_results_approximations (TuttiTable *table, unsigned shortcuts, GPtrArray *texts);

/* For people to read, below the tables. */
void tutti_caveats_print (const GPtrArray *texts);
