/* The ranks of a job on this machine, as child processes: starts them, passes signals on to them,
 * and sees that neither they nor their own children outlast the job. */
#pragma once

#include <glib.h>

#define TUTTI_MAX_LOCAL_RANKS 1024

typedef gboolean (*TuttiRankMain) (int rank, void *data, GError **error);

typedef struct {
  int n_ranks;
  TuttiRankMain rank_main; /* runs in each child, and may exec */
  void *data;
  int *first_only; /* a descriptor to close here once rank 0 has it, or NULL */
  double grace;    /* seconds that the others get once a rank has failed or a signal has come */
  const char *failure_path; /* a file to write the first failure to, or NULL */
  /* For ranks that may have children or files, which the kernel would not remove with them. A
   * second process then runs the job, and calls this at its end even if the first was killed. */
  void (*clear_up) (void *data);
} TuttiSupervisorRules;

/* Fails with the first failure of a rank. A signal that ended the job is left pending, so that the
 * caller can tidy up before tutti_supervisor_release_signals() lets it end this process too. */
gboolean tutti_supervisor_run (const TuttiSupervisorRules *rules, GError **error);
void tutti_supervisor_release_signals (void);
