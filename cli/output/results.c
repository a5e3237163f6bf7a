#include "cli/output/results.h"

#include "algos/job/bound.h"
#include "algos/recipe/algorithm.h"
#include "algos/templates/template.h"
#include "base/text/exact.h"

void
tutti_results_begin_request (TuttiTable *table, const TuttiRequest *request)
{
  tutti_table_add_row (table);
  tutti_table_text (table, "op", "op", tutti_operator_names[request->op]);
  tutti_table_size (table, "bytes", "size", request->bytes);
  tutti_table_integer (table, "ranks", TUTTI_IF_MORE_ROOM ("ranks"), request->shape.size);
}

/* Says in which respects @job lies outside the measurements that its cluster was fitted to. */
static void
add_extrapolation (TuttiTable *table, const TuttiJob *job)
{
  const TuttiCalibrated *calibrated = &job->cluster->calibrated;
  const uint64_t scales[] = { job->cluster->nodes, job->cluster->devices_per_node,
                              job->request.bytes };
  const char *beyond[TUTTI_N_SCALES + 2] = { NULL };
  int n = 0;

  tutti_table_flag (table, "calibrated", NULL, calibrated->operators != NULL);
  if (calibrated->operators != NULL) {
    g_auto (GStrv) operators = g_strsplit_set (calibrated->operators, ", ", -1);
    for (int scale = 0; scale < TUTTI_N_SCALES; scale++)
      if (scales[scale] < calibrated->least[scale] || scales[scale] > calibrated->most[scale])
        beyond[n++] = tutti_scale_names[scale];
    if (!g_strv_contains ((const char *const *) operators, tutti_operator_names[job->request.op]))
      beyond[n] = "op";
  }
  tutti_table_names (table, "beyond_calibration", TUTTI_IF_ROOM ("beyond"), beyond);
}

static void
add_vendor_choice (TuttiTable *table, const TuttiJob *job)
{
  const TuttiRecipe *recipe = job->recipes[0];
  const gboolean has_engines = job->cluster->library == TUTTI_LIBRARY_HCCL;
  g_autofree char *choice = has_engines
                                ? g_strdup_printf ("%s/%s", recipe->vendor_choice,
                                                   tutti_engine_names[recipe->choice.engine])
                                : g_strdup (recipe->vendor_choice);

  tutti_table_text (table, "vendor_choice", "choice", choice);
  tutti_table_text (table, "generation", TUTTI_IF_WIDE ("generation"),
                    tutti_generation_names[job->cluster->vendor.generation]);
  add_extrapolation (table, job);
}

void
tutti_results_begin (TuttiTable *table, const TuttiJob *job)
{
  const TuttiRecipe *recipe = job->recipes[0];
  const TuttiShape shape = job->request.shape;
  g_autofree char *group =
      job->n_teams > 1 ? g_strdup_printf ("%d:%d", shape.size, shape.stride) : NULL;

  tutti_results_begin_request (table, &job->request);
  tutti_table_text (table, "group", "group", group);
  tutti_table_text (table, "algo", "algo", recipe->name);
  if (recipe->vendor_choice != NULL)
    add_vendor_choice (table, job);
  else if (recipe->limits.target != TUTTI_FOR_TUTTI)
    tutti_table_text (table, "vendor_choice", "choice", NULL);
  tutti_table_number (table, "split", "split", recipe->choice.split, 3);
  tutti_table_size (table, "loop_bytes",
                    recipe->vendor_choice != NULL ? TUTTI_IF_MORE_ROOM ("loop") : "loop",
                    recipe->loop_bytes);
  tutti_table_integer (table, "loops", TUTTI_IF_WIDE ("loops"), recipe->n_loops);
}

void
tutti_results_show_interval (TuttiTable *table, TuttiTimeInterval interval)
{
  tutti_table_range (table, "interval", "80 % interval", interval.low * 1e6, interval.high * 1e6);
}

void
tutti_results_interval (TuttiTable *table, TuttiTimeInterval interval)
{
  tutti_table_number (table, "time_low_us", NULL, interval.low * 1e6, 2);
  tutti_table_number (table, "time_high_us", NULL, interval.high * 1e6, 2);
}

static void
add_time (TuttiTable *table, double seconds)
{
  tutti_table_number (table, "time_us", "time (us)", seconds * 1e6, 2);
}

static void
add_bandwidths (TuttiTable *table, const TuttiRequest *request, double seconds)
{
  const uint64_t bytes = request->bytes;
  const double rate = bytes > 0 ? (double) bytes / seconds / 1e9 : 0;
  const double factor = tutti_operator_bus_factor (request->op, request->shape.size);

  tutti_table_number (table, "algbw_gbs", TUTTI_IF_WIDE ("algbw (GB/s)"), rate, 2);
  tutti_table_number (table, "busbw_gbs", TUTTI_IF_ROOM ("busbw (GB/s)"),
                      factor > 0 ? rate * factor : 0, 2);
}

void
tutti_results_predicted_time (TuttiTable *table, const TuttiJob *job,
                              const TuttiErrorSources *sources)
{
  add_time (table, sources->seconds);
  tutti_results_show_interval (table, tutti_time_interval (&job->cluster->uncertainty, sources));
  add_bandwidths (table, &job->request, sources->seconds);
}

void
tutti_results_time (TuttiTable *table, const TuttiJob *job, double seconds)
{
  tutti_results_request_time (table, &job->request, seconds);
}

void
tutti_results_request_time (TuttiTable *table, const TuttiRequest *request, double seconds)
{
  add_time (table, seconds);
  add_bandwidths (table, request, seconds);
}

static void
add_parameters (TuttiTable *table, const TuttiRecipe *recipe, TuttiOperator op)
{
  cJSON *json = cJSON_CreateObject ();
  g_autoptr (GString) text = g_string_new (NULL);

  for (int i = 0; i < recipe->algorithm->n_parameters; i++) {
    const TuttiParameter *parameter = &recipe->algorithm->parameters[i];
    const double setting = tutti_choice_get (&recipe->choice, parameter->name);
    if (isnan (setting) ||
        (parameter->operators != 0 && !(parameter->operators & TUTTI_OPERATOR_BIT (op))))
      continue;
    g_autofree char *value = tutti_exact_format (setting);
    cJSON_AddNumberToObject (json, parameter->name, setting);
    g_string_append_printf (text, "%s%s=%s", text->len > 0 ? "," : "", parameter->name, value);
  }
  tutti_table_json (table, "parameters", TUTTI_IF_MORE_ROOM ("parameters"), json, text->str);
}

static void
add_templates (TuttiTable *table, const TuttiRecipe *recipe)
{
  const char *names[TUTTI_MAX_LEVELS + 1] = { NULL };

  for (int i = 0; i < recipe->n_templates; i++)
    names[i] = recipe->templates[i]->name;
  tutti_table_names (table, "templates", NULL, names);
}

void
tutti_results_call (TuttiTable *table, const TuttiRequest *request, int nodes, int devices_per_node)
{
  tutti_table_text (table, "dtype", NULL, tutti_dtype_names[request->dtype]);
  tutti_table_text (table, "redop", NULL,
                    tutti_operator_reduces (request->op) ? tutti_redop_names[request->redop]
                                                         : NULL);
  if (tutti_operator_has_root (request->op))
    tutti_table_integer (table, "root", NULL, request->root);
  else
    tutti_table_text (table, "root", NULL, NULL);
  tutti_table_flag (table, "in_place", NULL, request->in_place);
  tutti_table_integer (table, "nodes", NULL, nodes);
  tutti_table_integer (table, "devices_per_node", NULL, devices_per_node);
}

void
tutti_results_end (TuttiTable *table, const TuttiJob *job, uint64_t hash)
{
  const TuttiRecipe *recipe = job->recipes[0];
  const TuttiChoice *choice = &recipe->choice;
  const gboolean hashed = hash != 0 || tutti_cluster_size (job->cluster) <= TUTTI_MAX_HASHED_RANKS;
  g_autofree char *digits = hashed ? g_strdup_printf ("%016" G_GINT64_MODIFIER "x", hash) : NULL;

  tutti_table_text (table, "schedule_hash", TUTTI_IF_ROOM ("schedule hash"), digits);
  add_templates (table, recipe);
  add_parameters (table, recipe, job->request.op);
  tutti_table_text (table, "matcher", NULL,
                    choice->matcher >= 0 ? tutti_matcher_names[choice->matcher] : NULL);
  tutti_table_text (table, "engine", NULL,
                    choice->engine >= 0 ? tutti_engine_names[choice->engine] : NULL);
  tutti_table_size (table, "scratch_bytes", NULL, recipe->scratch_bytes);
  tutti_results_call (table, &job->request, job->cluster->nodes, job->cluster->devices_per_node);
}

void
tutti_results_bound (TuttiTable *table, const TuttiJob *job)
{
  tutti_table_number (table, "bound_us", "bound (us)", tutti_bound (job) * 1e6, 2);
}

void
tutti_results_end_prediction (TuttiTable *table, const TuttiJob *job,
                              const TuttiPrediction *prediction, const TuttiErrorSources *sources)
{
  g_autofree char *approximations = tutti_approximations_describe (prediction->approximations);

  tutti_results_end (table, job, prediction->hash);
  tutti_table_integer (table, "simulated_ranks", NULL, prediction->n_simulated);
  tutti_table_text (table, "approximations", "approximations", approximations);
  tutti_results_interval (table, tutti_time_interval (&job->cluster->uncertainty, sources));
  tutti_table_number (table, "latency_share", NULL, sources->latency_share, 2);
  tutti_table_flag (table, "leaves_domain", NULL, sources->leaves_domain);
}
