#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "cli/output/results.h"

/* The checker holds all of a group's schedules at once. */
enum { MAX_RANKS = 16384 };

static gboolean
check_job (const TuttiStudy *study, guint index, const TuttiJob *job, uint64_t *hash,
           GError **error)
{
  for (int i = 0; i < job->n_teams; i++) {
    TuttiProof proof;
    tutti_study_progress (study, index, (double) i / job->n_teams);
    if (!tutti_job_prove (job, i, &proof, error)) {
      g_autofree char *asked = tutti_study_describe (study, &job->request);
      if (job->n_teams > 1)
        g_prefix_error (error, "group %d: ", i);
      return tutti_fail_at (error, "%s with %s: ", asked, job->recipes[i]->name);
    }
    *hash += proof.hash;
    if (i == 0 && !(proof.guarantees & TUTTI_SAME_BITS))
      tutti_note ("%s: its ranks reduce in different orders, so their last bits may differ",
                  job->recipes[i]->name);
  }
  return TRUE;
}

/* A user's algorithm is checked as its job is made, so a faulty case may have no job. */
static void
report_fault (TuttiTable *table, const TuttiCase *faulty, const GError *fault)
{
  tutti_results_begin_request (table, &faulty->request);
  tutti_table_text (table, "algo", "algo",
                    faulty->choice.algo != NULL ? faulty->choice.algo : "auto");
  tutti_table_flag (table, "correct", "correct", FALSE);
  tutti_table_text (table, "fault", NULL, fault->message);
}

static gboolean
verify_case (const TuttiStudy *study, guint index, TuttiTable *table, GError **error)
{
  g_autoptr (TuttiJob) job = tutti_study_job (study, index, error);
  uint64_t hash = 0;
  g_autoptr (TuttiJob) argcheck = NULL;

  if (job == NULL || !check_job (study, index, job, &hash, error) ||
      !tutti_job_new_argcheck (job, &argcheck, error) ||
      (argcheck != NULL && !check_job (study, index, argcheck, &hash, error)))
    return FALSE;
  tutti_results_begin (table, job);
  tutti_table_flag (table, "correct", "correct", TRUE);
  tutti_results_end (table, job, hash);
  return TRUE;
}

static gboolean
check_group_sizes (const TuttiStudy *study, GError **error)
{
  for (guint i = 0; i < study->cases->len; i++) {
    const int ranks = tutti_study_case (study, i)->request.shape.size;
    if (ranks > MAX_RANKS)
      return tutti_refuse (
          error, "verify is limited to %d ranks a group, and this one has %d; use fewer --nodes",
          MAX_RANKS, ranks);
  }
  return TRUE;
}

static gboolean
run_verify (TuttiOptions *options, GError **error)
{
  g_autoptr (TuttiStudy) study = tutti_study_new (options, NULL, error);
  if (study == NULL || !check_group_sizes (study, error))
    return FALSE;

  g_autoptr (TuttiTable) table = tutti_results_new ();
  for (guint i = 0; i < study->cases->len; i++) {
    if (verify_case (study, i, table, error))
      continue;
    if (g_error_matches (*error, TUTTI_ERROR, TUTTI_ERROR_FAULTY)) {
      report_fault (table, tutti_study_case (study, i), *error);
      tutti_table_print (table, options->format, NULL); /* the fault is the error to give */
    }
    return FALSE;
  }
  return tutti_table_print (table, options->format, error);
}

const TuttiCommand tutti_verify_command = {
  .name = "verify",
  .brief = "prove schedules right",
  .summary = "Prove schedules right, or give the first fault.",
  .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_RANKS,
  .run = run_verify,
};
