#include "algos/select/auto.h"
#include "base/core/workers.h"
#include "cli/output/console.h"
#include "cli/output/explain.h"
#include "cli/report/report-private.h"

#include <sys/resource.h>

/* Operations. A larger cell of the heat map takes its closed form, and a larger call is folded. */
#define HEAT_FOLD_BUDGET 2e5
#define MAX_HEAT_OPS 1e6
#define EXPLAINED_FOLD_BUDGET 2e6

enum { MAX_DETAILS = 4, N_SPLITS = 11, N_LOOPS = 6 };

/* Processor time for a cell of the heat map, and the time after which no more are begun. */
enum { CELL_SECONDS = 1, MAP_SECONDS = 20 };

typedef struct {
  const TuttiStudy *study;
  const TuttiRequest *request;
  TuttiChoice choice;
  uint64_t longest_loop;
  TuttiSimOptions how;
  gint64 deadline;
} Heat;

static TuttiChoice
choice_at (const Heat *heat, size_t cell)
{
  TuttiChoice choice = heat->choice;

  choice.split = (double) (cell % N_SPLITS) / (N_SPLITS - 1);
  choice.loop_bytes = MAX (heat->longest_loop >> cell / N_SPLITS, 1);
  return choice;
}

typedef struct {
  gboolean is_known, is_approximate;
  double seconds;
} Cell;

/* A count of operations does not bound the solver's time, so each cell has a process and a limit.
 */
static void
simulate_cell (size_t cell, void *result, void *data)
{
  const Heat *heat = data;
  const TuttiChoice choice = choice_at (heat, cell);
  TuttiPrediction prediction;

  if (g_get_monotonic_time () > heat->deadline)
    return;
  setrlimit (RLIMIT_CPU, &(struct rlimit){ CELL_SECONDS, CELL_SECONDS });

  g_autoptr (TuttiJob) job =
      tutti_job_new (heat->study->cluster, heat->request, &choice, heat->study->limits, NULL);
  if (job != NULL && tutti_simulate (job, &heat->how, &prediction, NULL))
    *(Cell *) result = (Cell){ TRUE, prediction.approximations != 0, prediction.seconds };
}

static Cell
estimate_cell (const Heat *heat, const TuttiJob *job, size_t cell)
{
  const TuttiChoice choice = choice_at (heat, cell);
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (job->teams[0], &call, &choice, heat->study->limits, NULL);
  const double seconds = recipe != NULL ? tutti_recipe_estimate (recipe, &call) : INFINITY;

  return (Cell){ isfinite (seconds), TRUE, seconds };
}

static gboolean
accept_any_end (size_t cell G_GNUC_UNUSED, const TuttiTaskExit *exit G_GNUC_UNUSED,
                void *data G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  return TRUE;
}

/* Returns: the job of the case's own algorithm if that has a split, and else of `parallel`. */
static TuttiJob *
job_with_split (const TuttiStudy *study, const TuttiJob *own, GError **error)
{
  TuttiChoice choice = own->recipes[0]->choice;

  if (isnan (choice.split)) {
    TuttiChoice parallel = tutti_choice_open ();
    parallel.algo = g_intern_static_string ("parallel");
    choice = tutti_choice_override (&choice, &parallel);
  }
  choice.loop_bytes = 0;
  return tutti_job_new (study->cluster, &own->request, &choice, study->limits, error);
}

static cJSON *
map_heat (const TuttiStudy *study, const TuttiJob *own, const TuttiSimOptions *how, GError **error)
{
  g_autoptr (TuttiJob) job = job_with_split (study, own, error);
  if (job == NULL)
    return NULL;

  const TuttiRecipe *recipe = job->recipes[0];
  Heat heat = { study,          &own->request,
                recipe->choice, MIN (recipe->loop_bytes, own->request.bytes),
                *how,           g_get_monotonic_time () + MAP_SECONDS * G_TIME_SPAN_SECOND };
  const TuttiTaskSet work = {
    (size_t) N_SPLITS * N_LOOPS, sizeof (Cell), simulate_cell, NULL, &heat, accept_any_end
  };
  g_autoptr (TuttiTable) table = tutti_table_new ("heat");
  Cell cells[N_SPLITS * N_LOOPS];

  heat.how.fold_budget = HEAT_FOLD_BUDGET;
  heat.how.rough_budget = HEAT_FOLD_BUDGET;
  heat.how.max_ops = MAX_HEAT_OPS;
  if (!tutti_work (&work, 0, cells, error))
    return NULL;
  for (size_t i = 0; i < G_N_ELEMENTS (cells); i++) {
    if (!cells[i].is_known)
      cells[i] = estimate_cell (&heat, job, i);
    tutti_table_add_row (table);
    tutti_table_text (table, "algo", NULL, recipe->name);
    tutti_table_number (table, "split", NULL, choice_at (&heat, i).split, 0);
    tutti_table_size (table, "loop", NULL, choice_at (&heat, i).loop_bytes);
    tutti_table_number (table, "time_us", NULL, cells[i].is_known ? cells[i].seconds * 1e6 : NAN,
                        0);
    tutti_table_flag (table, "is_approximate", NULL, cells[i].is_approximate);
  }
  return tutti_table_rows (table);
}

static cJSON *
explain (const TuttiJob *job, TuttiSimOptions how, GError **error)
{
  g_autoptr (TuttiExplainer) explainer = tutti_explainer_new (job->cluster);
  g_autoptr (TuttiTable) table = tutti_table_new ("explanation");
  TuttiPrediction prediction;

  how.explainer = explainer;
  how.fold_budget = EXPLAINED_FOLD_BUDGET;
  how.max_ops = MAX_WATCHED_OPS;
  if (!tutti_simulate (job, &how, &prediction, error))
    return NULL;
  tutti_table_add_row (table);
  tutti_results_explain (table, job, explainer, TUTTI_FORMAT_JSON, NULL);
  tutti_table_integer (table, "ranks_for_each_simulated", NULL,
                       tutti_cluster_size (job->cluster) / prediction.n_simulated);

  g_autoptr (cJSON) rows = tutti_table_rows (table);
  return cJSON_DetachItemFromArray (rows, 0);
}

static void
add_part (cJSON *look, const char *key, cJSON *part, GError **fault)
{
  cJSON_AddItemToObject (look, key, part != NULL ? part : cJSON_CreateString ((*fault)->message));
  g_clear_error (fault);
}

static cJSON *
look_at (const TuttiStudy *study, const TuttiJob *job, const TuttiSimOptions *how)
{
  g_autofree char *call = tutti_study_describe (study, &job->request);
  cJSON *look = cJSON_CreateObject ();
  GError *fault = NULL;

  cJSON_AddStringToObject (look, "call", call);
  cJSON_AddStringToObject (look, "algo", job->recipes[0]->name);
  add_part (look, "heat", map_heat (study, job, how, &fault), &fault);
  add_part (look, "explanation", explain (job, *how, &fault), &fault);
  add_part (look, "timeline", tutti_report_timeline (job, *how, &fault), &fault);
  return look;
}

static gboolean
is_largest_of_its_kind (const TuttiStudy *study, guint index)
{
  const TuttiRequest *own = &tutti_study_case (study, index)->request;

  for (guint i = 0; i < study->cases->len; i++) {
    const TuttiRequest *other = &tutti_study_case (study, i)->request;
    if (other->op == own->op && other->shape.size == own->shape.size &&
        other->shape.stride == own->shape.stride &&
        (other->bytes > own->bytes || (other->bytes == own->bytes && i < index)))
      return FALSE;
  }
  return TRUE;
}

cJSON *
tutti_report_details (const TuttiStudy *study, const TuttiSimOptions *how)
{
  cJSON *details = cJSON_CreateArray ();

  for (guint i = 0; i < study->cases->len && cJSON_GetArraySize (details) < MAX_DETAILS; i++) {
    g_autoptr (TuttiJob) job =
        is_largest_of_its_kind (study, i) ? tutti_study_job (study, i, NULL) : NULL;
    tutti_progress ((double) i / study->cases->len, "writing the report");
    if (job != NULL)
      cJSON_AddItemToArray (details, look_at (study, job, how));
  }
  return details;
}
