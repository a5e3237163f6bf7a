#include <tutti/tutti.h>

#include "algos/job/bound.h"
#include "algos/select/select.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "sim/tune/tune.h"
#include "topologies/description/load.h"

struct TuttiModel {
  TuttiPlan *plan;
  TuttiAnswer answer;
};

static _Thread_local char last_error[1024];

const char *
tutti_version (void)
{
  return TUTTI_VERSION;
}

const char *
tutti_last_error (void)
{
  return last_error;
}

/* Returns: whether there is no @error, which it takes. */
static gboolean
went_well (GError *error)
{
  if (error == NULL)
    return TRUE;
  g_strlcpy (last_error, error->message, sizeof last_error);
  g_error_free (error);
  return FALSE;
}

static gboolean
is_given (const void *argument, const char *name, GError **error)
{
  return argument != NULL || tutti_refuse (error, "the %s is NULL", name);
}

static TuttiModel *
model_of (TuttiPlan *plan, GError *error)
{
  if (!went_well (error))
    return NULL;

  TuttiModel *model = g_new0 (TuttiModel, 1);
  model->plan = plan;
  return model;
}

TuttiModel *
tutti_model_open (const char *cluster, const char *const *settings, uint64_t buffer_bytes)
{
  const TuttiClusterOverrides overrides = { .settings = (char **) settings };
  GError *error = NULL;
  g_autoptr (TuttiCluster) loaded = is_given (cluster, "cluster", &error)
                                        ? tutti_cluster_load (cluster, &overrides, &error)
                                        : NULL;
  const uint64_t buffer = buffer_bytes > 0 ? buffer_bytes : TUTTI_DEFAULT_BUFFER;
  TuttiPlan *plan = loaded != NULL ? tutti_plan_new (loaded, buffer, FALSE, &error) : NULL;

  return model_of (plan, error);
}

TuttiModel *
tutti_model_open_plan (const char *path)
{
  GError *error = NULL;
  TuttiPlan *plan = is_given (path, "path", &error) ? tutti_plan_load (path, &error) : NULL;

  return model_of (plan, error);
}

void
tutti_model_close (TuttiModel *model)
{
  if (model != NULL)
    tutti_plan_free (model->plan);
  g_free (model);
}

int
tutti_model_ranks (const TuttiModel *model)
{
  return model != NULL ? tutti_cluster_size (model->plan->cluster) : 0;
}

static gboolean
read_name (const char *text, const char *const *names, const char *what, int *index, GError **error)
{
  *index = text != NULL ? tutti_names_find (names, text, what, error) : 0;
  return *index >= 0;
}

static gboolean
read_query (const TuttiModel *model, const TuttiQuery *query, TuttiTuning *read, GError **error)
{
  int op, dtype, redop;

  if (!is_given (model, "model", error) || !is_given (query, "query", error))
    return FALSE;
  if (query->size != sizeof *query && query->size != offsetof (TuttiQuery, target))
    return tutti_refuse (error, "the query does not start from this version's TUTTI_QUERY_INIT");
  if (!read_name (query->op, tutti_operator_names, "operator", &op, error) ||
      !read_name (query->dtype, tutti_dtype_names, "data type", &dtype, error) ||
      !read_name (query->redop, tutti_redop_names, "reduction", &redop, error))
    return FALSE;
  *read =
      (TuttiTuning){ { op, dtype, redop, query->root, query->in_place != 0 || op == TUTTI_BROADCAST,
                       query->bytes, .skew = TUTTI_DEFAULT_SKEW },
                     .wanted = tutti_choice_open () };
  read->wanted.algo = g_intern_string (query->algo);
  read->wanted.loop_bytes = query->loop_bytes;
  read->wanted.split = query->split >= 0 ? query->split : NAN;
  return (query->group == NULL || tutti_shape_parse (query->group, &read->request.shape, error)) &&
         tutti_shape_resolve (&read->request.shape, model->plan->cluster, error);
}

static gboolean
read_limits (const TuttiPlan *plan, const TuttiQuery *query, TuttiLimits *limits, GError **error)
{
  const TuttiTarget own = tutti_target_of (plan->cluster);
  int target = own;

  if (query->size == sizeof *query && query->target != NULL &&
      !read_name (query->target, tutti_target_names, "target", &target, error))
    return FALSE;
  if (target != TUTTI_FOR_TUTTI &&
      (own == TUTTI_FOR_TUTTI || tutti_target_is_gpu (own) != tutti_target_is_gpu (target)))
    return tutti_refuse (error, "the cluster does not run %s; open it with the setting library=%s",
                         tutti_target_names[target], tutti_target_names[target]);
  *limits = (TuttiLimits){ plan->buffer_bytes, plan->deterministic, target };
  return TRUE;
}

static TuttiJob *
planned_job (const TuttiModel *model, const TuttiQuery *query, GError **error)
{
  TuttiTuning read;
  TuttiLimits limits;

  if (!read_query (model, query, &read, error) || !read_limits (model->plan, query, &limits, error))
    return NULL;

  const TuttiSelector selector = { model->plan, read.wanted, limits };
  TuttiSelection selection;
  if (!tutti_select_for_request (&selector, model->plan->cluster, &read.request, &selection, error))
    return NULL;
  return tutti_job_new (model->plan->cluster, &read.request, &selection.choice, selector.limits,
                        error);
}

static gboolean
predict (TuttiModel *model, const TuttiJob *job, GError **error)
{
  TuttiPrediction prediction;

  if (job == NULL || !tutti_simulate (job, NULL, &prediction, error))
    return FALSE;

  const TuttiRecipe *recipe = job->recipes[0];
  const TuttiErrorSources sources = tutti_error_sources (job, &prediction);
  const TuttiTimeInterval interval = tutti_time_interval (&job->cluster->uncertainty, &sources);
  model->answer = (TuttiAnswer){
    .algo = g_intern_string (recipe->name),
    .split = isnan (recipe->choice.split) ? -1 : recipe->choice.split,
    .bytes = job->request.bytes,
    .loop_bytes = recipe->loop_bytes,
    .loops = recipe->n_loops,
    .time_us = prediction.seconds * 1e6,
    .bound_us = tutti_bound (job) * 1e6,
    .schedule_hash = prediction.hash,
    .time_low_us = interval.low * 1e6,
    .time_high_us = interval.high * 1e6,
  };
  return TRUE;
}

const TuttiAnswer *
tutti_model_simulate (TuttiModel *model, const TuttiQuery *query)
{
  GError *error = NULL;
  g_autoptr (TuttiJob) job = planned_job (model, query, &error);

  predict (model, job, &error);
  return went_well (error) ? &model->answer : NULL;
}

static void
tune (TuttiModel *model, const TuttiQuery *query, GError **error)
{
  /* One worker, because a library must not fork its host. */
  const TuttiTuneOptions options = { .n_workers = 1 };
  TuttiTuning tuning;
  TuttiLimits limits;

  if (!read_query (model, query, &tuning, error) ||
      !read_limits (model->plan, query, &limits, error) ||
      !tutti_tune (model->plan->cluster, &tuning, 1, limits, &options, error))
    return;

  g_autoptr (TuttiJob) job =
      tutti_job_new (model->plan->cluster, &tuning.request, &tuning.choice, limits, error);
  if (!predict (model, job, error))
    return;

  const TuttiPlanSample sample = { query->bytes, model->answer.bytes, tuning.choice, tuning.general,
                                   model->answer.time_us / 1e6 };
  tutti_plan_add (model->plan, tuning.request.shape, tuning.request.op, &sample, 1);
}

const TuttiAnswer *
tutti_model_tune (TuttiModel *model, const TuttiQuery *query)
{
  GError *error = NULL;

  tune (model, query, &error);
  return went_well (error) ? &model->answer : NULL;
}

int
tutti_model_verify (TuttiModel *model, const TuttiQuery *query)
{
  GError *error = NULL;
  g_autoptr (TuttiJob) job = planned_job (model, query, &error);

  for (int i = 0; job != NULL && i < job->n_teams && error == NULL; i++)
    tutti_job_prove (job, i, &(TuttiProof){ 0 }, &error);
  return went_well (error) ? 0 : -1;
}

int
tutti_model_save_plan (const TuttiModel *model, const char *path)
{
  GError *error = NULL;

  if (is_given (model, "model", &error) && is_given (path, "path", &error))
    tutti_plan_save (model->plan, path, &error);
  return went_well (error) ? 0 : -1;
}
