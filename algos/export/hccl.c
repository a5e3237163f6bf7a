/* HCCL takes one algorithm an operator, and one split, buffer and engine a job. They are set for
 * one tuned size, and every other size is then checked against them. */
#include "algos/export/export.h"
#include "algos/export/target.h"
#include "algos/job.h"
#include "base/error.h"
#include "base/exact.h"

#define MIB ((uint64_t) 1 << 20)

enum { MOST_BUFFER_MIB = 4096 };

typedef struct {
  const TuttiPlan *plan;
  const char *algos[TUTTI_N_OPERATORS];
  double split;
  TuttiEngineKind engine;
  uint64_t buffer_mib;
} Settings;

/* Of the first rank's schedule: its loops, or 0 if there is none, and its hash if @n_loops agrees.
 */
typedef struct {
  uint64_t n_loops, hash;
} Outcome;

static Outcome
outcome_of (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes,
            const TuttiChoice *choice, uint64_t buffer_bytes, uint64_t n_loops)
{
  const TuttiRequest request = { entry->op, .bytes = bytes, .shape = entry->shape,
                                 .skew = TUTTI_DEFAULT_SKEW };
  g_autoptr (TuttiJob) job = tutti_job_new (
      plan->cluster, &request, choice, (TuttiLimits){ buffer_bytes, plan->deterministic }, NULL);
  Outcome outcome = { job != NULL ? job->recipes[0]->n_loops : 0, 0 };

  if (job != NULL && (n_loops == 0 || n_loops == outcome.n_loops)) {
    g_autoptr (TuttiSchedule) schedule = tutti_job_schedule (job, 0);
    tutti_schedule_hash (schedule, &outcome.hash, NULL);
  }
  return outcome;
}

static Outcome
tuned_outcome (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes)
{
  return outcome_of (plan, entry, bytes, &entry->choice, plan->buffer_bytes, 0);
}

static Outcome
exported_outcome (const Settings *settings, const TuttiPlanEntry *entry, uint64_t bytes,
                  Outcome tuned)
{
  TuttiChoice choice = tutti_choice_open ();

  choice.algo = settings->algos[entry->op];
  choice.engine = settings->engine;
  choice.split = settings->split;
  return outcome_of (settings->plan, entry, bytes, &choice, settings->buffer_mib * MIB,
                     tuned.n_loops);
}

/* The plan's own buffer if that does it, or else the largest below it, or else the smallest above.
 */
static void
choose_buffer (Settings *settings, const TuttiPlanEntry *entry, uint64_t bytes)
{
  const Outcome tuned = tuned_outcome (settings->plan, entry, bytes);
  const uint64_t own = CLAMP (settings->plan->buffer_bytes / MIB, 1, MOST_BUFFER_MIB);
  uint64_t nearest = own, least_miss = UINT64_MAX;

  for (uint64_t i = 0; i < MIN (2 * own, MOST_BUFFER_MIB); i++) {
    settings->buffer_mib = i < own ? own - i : i + 1;

    const Outcome outcome = exported_outcome (settings, entry, bytes, tuned);
    const uint64_t miss =
        MAX (outcome.n_loops, tuned.n_loops) - MIN (outcome.n_loops, tuned.n_loops);
    if (outcome.hash == tuned.hash)
      return;
    if (miss < least_miss) {
      least_miss = miss;
      nearest = settings->buffer_mib;
    }
  }
  settings->buffer_mib = nearest;
}

static gboolean
has_setting (TuttiOperator op)
{
  return op != TUTTI_BARRIER && op != TUTTI_SENDRECV;
}

static const char *
explain_difference (const Settings *settings, const TuttiPlanEntry *entry)
{
  const TuttiChoice *choice = &entry->choice;

  if (!has_setting (entry->op))
    return "HCCL has no setting for this operator";
  if (tutti_hccl_spelling (choice->algo) == NULL)
    return "HCCL has no such algorithm";
  if (g_strcmp0 (choice->algo, settings->algos[entry->op]) != 0)
    return "HCCL takes one algorithm an operator";
  if (!isnan (choice->split) && choice->split != settings->split)
    return "HCCL takes one split a job";
  if (choice->matcher != tutti_matcher_default (settings->plan->cluster))
    return "HCCL picks its matcher itself";
  return choice->engine != settings->engine ? "HCCL takes one engine a job"
                                            : "HCCL's loops follow from one buffer of whole MiB";
}

static void
note_differences (const Settings *settings, const TuttiPlanEntry *entry, GPtrArray *notes)
{
  gboolean differs = settings->algos[entry->op] == NULL;

  for (guint i = 0; i <= entry->points->len && !differs; i++) {
    const uint64_t bytes = i < entry->points->len
                               ? g_array_index (entry->points, TuttiPlanPoint, i).bytes
                               : entry->max_bytes;
    if (i < entry->points->len || i == 0) {
      const Outcome tuned = tuned_outcome (settings->plan, entry, bytes);
      differs = exported_outcome (settings, entry, bytes, tuned).hash != tuned.hash;
    }
  }
  if (differs)
    tutti_export_note (notes, entry, "%s will not run as tuned: %s", entry->choice.algo,
                       explain_difference (settings, entry));
}

static char *
print_settings (const Settings *settings)
{
  static const char *const modes[TUTTI_N_ENGINES] = { "AICPU_TS", "CCU_SCHED", "AIV" };
  GString *text = g_string_new ("export HCCL_ALGO='");

  for (int op = 0; op < TUTTI_N_OPERATORS; op++)
    if (settings->algos[op] != NULL)
      g_string_append_printf (text, "%s:%s;", tutti_operator_names[op],
                              tutti_hccl_spelling (settings->algos[op]));
  g_string_append (g_string_truncate (text, text->len - 1), "'\n");
  if (!isnan (settings->split)) {
    g_autofree char *split = tutti_exact_format (settings->split);
    g_string_append_printf (text, "export HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO=%s\n", split);
  }
  g_string_append_printf (text, "export HCCL_BUFFSIZE=%" G_GUINT64_FORMAT "\n",
                          settings->buffer_mib);
  g_string_append_printf (text, "export HCCL_OP_EXPANSION_MODE=%s\n", modes[settings->engine]);
  if (settings->plan->deterministic)
    g_string_append (text, "export HCCL_DETERMINISTIC=strict\n");
  return g_string_free (text, FALSE);
}

static gboolean
can_be_set (const TuttiPlanEntry *entry)
{
  return tutti_hccl_spelling (entry->choice.algo) != NULL && has_setting (entry->op);
}

char *
tutti_export_hccl (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes,
                   GPtrArray *notes, GError **error)
{
  Settings settings = { plan, .split = entry->choice.split, .engine = entry->choice.engine };

  if (!can_be_set (entry)) {
    g_autofree char *subject = tutti_export_describe (entry);
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "HCCL cannot be told to use %s for %s; make the plan with `tutti tune --for hccl`",
                 entry->choice.algo != NULL ? entry->choice.algo : "auto", subject);
    return NULL;
  }
  if (settings.engine == TUTTI_ENGINE_DEFAULT)
    settings.engine = plan->cluster->device.engine;
  /* Entries ascend, so each operator ends with the algorithm of its largest sizes. */
  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *other = tutti_plan_entry (plan, i);
    if (can_be_set (other) && tutti_plan_entry_serves (other, entry->shape, other->op))
      settings.algos[other->op] = other->choice.algo;
  }
  settings.algos[entry->op] = entry->choice.algo;
  choose_buffer (&settings, entry, bytes);
  for (guint i = 0; i < plan->entries->len; i++)
    note_differences (&settings, tutti_plan_entry (plan, i), notes);
  return print_settings (&settings);
}
