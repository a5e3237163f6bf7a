#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "topologies/groups/matcher.h"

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

static void
add_levels (TuttiTable *table, const TuttiRequest *request, const TuttiLayout *layout,
            GHashTable *shown)
{
  const int root = tutti_operator_has_root (request->op) ? layout->positions[request->root] : 0;
  g_autoptr (GString) text = g_string_new (NULL);
  int sizes[TUTTI_MAX_LEVELS];

  for (int level = 0; level < layout->n_levels; level++) {
    sizes[level] = layout->levels[level].widest;
    g_string_append_printf (text, "%s%d", level > 0 ? " x " : "", sizes[level]);
  }
  if (!g_hash_table_add (shown, g_strdup_printf ("%d %d %s", request->op, root, text->str)))
    return;
  tutti_table_add_row (table);
  tutti_table_text (table, "op", "op", tutti_operator_names[request->op]);
  tutti_table_json (table, "sizes", "sizes", cJSON_CreateIntArray (sizes, layout->n_levels),
                    text->str);
  tutti_table_integer (table, "root_place", "root's place", root);
}

/* A row for each way in which a plug-in of @n_levels would find a group arranged. */
static gboolean
list_levels (const TuttiStudy *study, int n_levels, TuttiFormat format, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("results");
  g_autoptr (GHashTable) shown = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);

  for (guint i = 0; i < study->cases->len; i++) {
    const TuttiCase *each = tutti_study_case (study, i);
    const TuttiShape shape = each->request.shape;
    for (int sibling = 0; sibling < tutti_cluster_size (study->cluster) / shape.size; sibling++) {
      g_autoptr (TuttiTeam) team = tutti_team_of_shape (study->cluster, shape, sibling);
      g_autoptr (TuttiLayout) layout =
          tutti_match (team, each->choice.matcher, n_levels, TRUE, error);
      if (layout == NULL)
        return FALSE;
      add_levels (table, &each->request, layout, shown);
    }
  }
  return tutti_table_print (table, format, error);
}

static gboolean
run_verify (TuttiOptions *options, GError **error)
{
  g_autoptr (TuttiStudy) study = tutti_study_new (options, NULL, error);
  int n_levels = 0;

  if (study == NULL || !check_group_sizes (study, error) ||
      !tutti_own_int (options, "levels", 1, TUTTI_MAX_LEVELS, &n_levels, error))
    return FALSE;
  if (n_levels > 0)
    return list_levels (study, n_levels, options->format, error);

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
  .own = { { "levels", "N", "Only list the groups' sizes for a plug-in of N levels", 0 } },
  .run = run_verify,
};
