#include "algos/vendor/vendor.h"
#include "base/core/error.h"
#include "cli/commands/run/run.h"
#include "exec/os/machine.h"

/* Beside its buffers: a rank's process, and at most its half of a connection to each peer. */
#define PROCESS_BYTES 4e6
#define PEER_BYTES 0.15e6

/* Some memory stays for everything else. */
#define USABLE_SHARE 0.9

static double
bytes_needed (const TuttiJob *job, const gboolean *is_here)
{
  double bytes = 0;

  for (int i = 0; i < job->n_teams; i++) {
    const TuttiTeam *team = job->teams[i];
    for (int rank = 0; rank < team->size; rank++) {
      if (is_here != NULL && !is_here[team->devices[rank]])
        continue;
      const TuttiCall call = tutti_calls_get (job->calls, rank);
      bytes += (double) tutti_checked_bytes (&call, job->recipes[i]->scratch_bytes) +
               PROCESS_BYTES + PEER_BYTES * team->size;
    }
  }
  return bytes;
}

gboolean
tutti_run_check_cases (const TuttiStudy *study, const gboolean *is_here, GError **error)
{
  const double usable = USABLE_SHARE * (double) tutti_machine_free_memory ();

  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    if (job == NULL || !tutti_vendor_check_runnable (job->recipes[0], error))
      return FALSE;

    const double needed = bytes_needed (job, is_here);
    if (needed > usable) {
      g_autofree char *name = tutti_study_describe (study, &tutti_study_case (study, i)->request);
      return tutti_refuse (error,
                           "%s needs %.1f GiB of memory for the ranks on this machine, which has "
                           "%.1f GiB to spare; use a smaller --bytes or --buffer, or fewer ranks",
                           name, needed / 0x1p30, usable / 0x1p30);
    }
  }
  return TRUE;
}
