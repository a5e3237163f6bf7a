/* --report: a command's results as one HTML file that needs no network. The C side gathers JSON,
 * and the scripts beside it draw that. */
#pragma once

#include "cli/options/study.h"

typedef struct {
  const TuttiTable *results;
  const char *const *axes; /* the columns of a sweep; else NULL */
  char *const *point;      /* the command line of a sweep's @study */
  /* Its largest calls get a closer look, and its cluster predicts the --measured. May be NULL. */
  const TuttiStudy *study;
  gboolean lists_calls; /* the results are not those of the study's cases, so add these */
  gboolean first_call;
  const TuttiTable *passes; /* of a pipeline; or NULL */
} TuttiReport;

/* Does nothing unless @options ask for a report. */
gboolean tutti_report_write (const TuttiReport *report, const TuttiOptions *options,
                             GError **error);
