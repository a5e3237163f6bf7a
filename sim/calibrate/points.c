#include "sim/calibrate/points.h"

#include "algos/job/bound.h"
#include "algos/select/file.h"
#include "algos/select/resolve.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/budgets.h"
#include "sim/predict/simulate.h"
#include "topologies/description/load.h"

/* Long messages are a third of a sweep, and most of a job's time. */
#define LONG_WEIGHT 2.0

static const TuttiLimits limits = { TUTTI_DEFAULT_BUFFER, FALSE, TUTTI_FOR_TUTTI };

static TuttiChoice
choice_of (const TuttiMeasurement *measured)
{
  TuttiChoice choice = measured->choice;

  if (choice.algo == NULL)
    choice.algo = g_intern_static_string ("vendor");
  return choice;
}

static TuttiCluster *
cluster_at (const cJSON *json, const TuttiMeasurement *measured, GError **error)
{
  const TuttiClusterOverrides size = { measured->nodes, measured->devices_per_node, NULL };

  return tutti_cluster_from_json (json, &size, error);
}

static TuttiJob *
job_at (const TuttiCluster *cluster, const TuttiMeasurement *measured, GError **error)
{
  const TuttiRequest request = { measured->op, measured->dtype, .bytes = measured->bytes,
                                 .skew = TUTTI_DEFAULT_SKEW };
  const TuttiChoice choice = choice_of (measured);

  return cluster != NULL ? tutti_job_new (cluster, &request, &choice, limits, error) : NULL;
}

static gboolean
blame (const TuttiMeasurement *measured, GError **error)
{
  return tutti_fail_at (error, "%s:%d: %s on %d x %d devices: ", measured->file, measured->line,
                        tutti_operator_names[measured->op], measured->nodes,
                        measured->devices_per_node);
}

static int
compare_scales (const TuttiMeasurement *a, const TuttiMeasurement *b)
{
  return a->nodes != b->nodes ? a->nodes - b->nodes : a->devices_per_node - b->devices_per_node;
}

static int
compare_sweeps (const TuttiMeasurement *a, const TuttiMeasurement *b)
{
  if (compare_scales (a, b) != 0)
    return compare_scales (a, b);
  return a->op != b->op ? TUTTI_COMPARE (a->op, b->op) : g_strcmp0 (a->choice.algo, b->choice.algo);
}

static int
compare_points (gconstpointer left, gconstpointer right)
{
  const TuttiMeasurement *a = ((const TuttiPoint *) left)->measured,
                         *b = ((const TuttiPoint *) right)->measured;

  return compare_sweeps (a, b) != 0 ? compare_sweeps (a, b) : TUTTI_COMPARE (a->bytes, b->bytes);
}

static void
clear_point (gpointer point)
{
  g_clear_pointer (&((TuttiPoint *) point)->calls, tutti_calls_free);
}

static gboolean
check_point (TuttiPoint *point, const TuttiCluster *nominal, GError **error)
{
  g_autoptr (TuttiCluster) cluster = cluster_at (nominal->json, point->measured, error);
  g_autoptr (TuttiJob) job = job_at (cluster, point->measured, error);

  if (job == NULL)
    return blame (point->measured, error);
  point->uses_network = cluster->nodes > cluster->intra.nodes;
  point->calls = tutti_calls_new (&job->request, tutti_cluster_size (cluster), error);
  return point->calls != NULL;
}

GArray *
tutti_points_new (const TuttiCluster *cluster, const GArray *measurements, GError **error)
{
  g_autoptr (GArray) array = g_array_new (FALSE, FALSE, sizeof (TuttiPoint));

  g_array_set_clear_func (array, clear_point);
  for (guint i = 0; i < measurements->len; i++) {
    const TuttiMeasurement *measured = &g_array_index (measurements, TuttiMeasurement, i);
    TuttiPoint point = { measured, (int) i,
                         .weight = measured->bytes >= TUTTI_LONG_BYTES ? LONG_WEIGHT : 1,
                         .correction = 1 };
    if (!check_point (&point, cluster, error))
      return NULL;
    g_array_append_val (array, point);
  }
  g_array_sort (array, compare_points); /* stable */

  TuttiPoint *points = (TuttiPoint *) array->data;
  for (guint i = 1; i < array->len; i++) {
    points[i].scale =
        points[i - 1].scale + (compare_scales (points[i - 1].measured, points[i].measured) != 0);
    points[i].sweep =
        points[i - 1].sweep + (compare_sweeps (points[i - 1].measured, points[i].measured) != 0);
  }
  return g_steal_pointer (&array);
}

/* An algorithm with no estimate borrows the mesh's, and its correction makes up the difference. */
static double
estimate_point (const TuttiPoint *point, const TuttiTeam *team, TuttiChoice choice)
{
  const TuttiCall call = tutti_calls_get (point->calls, 0);
  g_autoptr (TuttiRecipe) recipe = NULL;

  if (!tutti_user_names_file (choice.algo))
    recipe = tutti_recipe_named (team, &call, &choice, limits, NULL);
  if (recipe == NULL || recipe->algorithm->estimate == NULL) {
    choice = tutti_choice_open ();
    choice.algo = g_intern_static_string ("mesh");
    tutti_recipe_free (recipe);
    recipe = tutti_recipe_named (team, &call, &choice, limits, NULL);
  }
  if (recipe == NULL)
    return point->measured->seconds;

  const double seconds = recipe->algorithm->estimate (recipe, &call) + recipe->costs.fast_launch;
  return MAX (seconds, recipe->costs.floor);
}

void
tutti_points_estimate (const TuttiPoint *points, int n, const cJSON *json, double *seconds)
{
  for (int i = 0; i < n;) {
    g_autoptr (TuttiCluster) cluster = cluster_at (json, points[i].measured, NULL);
    g_assert (cluster != NULL);
    g_autoptr (TuttiTeam) team =
        tutti_team_of_shape (cluster, (TuttiShape){ tutti_cluster_size (cluster), 1 }, 0);
    for (const int scale = points[i].scale; i < n && points[i].scale == scale; i++)
      seconds[i] = estimate_point (&points[i], team, choice_of (points[i].measured));
  }
}

/* Calls may overlap, which hides latency. A switch that reduces halves an AllReduce's traffic. */
static double
bound_point (const TuttiCluster *cluster, const TuttiMeasurement *measured)
{
  g_autoptr (TuttiJob) job = job_at (cluster, measured, NULL);
  const gboolean has_switch = cluster->nodes > 1 || cluster->intra.kind == TUTTI_INTRA_SWITCH;

  if (job == NULL)
    return 0;
  return tutti_bound (job) / (measured->op == TUTTI_ALLREDUCE && has_switch ? 2 : 1);
}

void
tutti_points_bound (const TuttiPoint *points, int n, const cJSON *json, double *seconds)
{
  static const struct {
    const char *path, *value;
  } ideals[] = { { "intra.efficiency", "1" },
                 { "intra.uplink_efficiency", "1" },
                 { "nic.efficiency", "1" },
                 { "intra.latency", "\"0 us\"" },
                 { "nic.latency", "\"0 us\"" } };
  g_autoptr (cJSON) ideal = cJSON_Duplicate (json, TRUE);

  for (size_t i = 0; i < G_N_ELEMENTS (ideals); i++)
    if (tutti_json_given (ideal, ideals[i].path) != NULL)
      tutti_json_set (ideal, ideals[i].path, cJSON_Parse (ideals[i].value), NULL);
  for (int i = 0; i < n;) {
    g_autoptr (TuttiCluster) cluster = cluster_at (ideal, points[i].measured, NULL);
    g_assert (cluster != NULL);
    for (const int scale = points[i].scale; i < n && points[i].scale == scale; i++)
      seconds[i] = bound_point (cluster, points[i].measured);
  }
}

gboolean
tutti_point_simulate (const TuttiPoint *point, const cJSON *json, TuttiErrorSources *predicted,
                      GError **error)
{
  g_autoptr (TuttiCluster) cluster = cluster_at (json, point->measured, error);
  g_autoptr (TuttiJob) job = job_at (cluster, point->measured, error);
  const TuttiSimOptions options = { .may_add_slack = TRUE,
                                    .fold_budget = TUTTI_QUICK_FOLD_BUDGET,
                                    .rough_budget = TUTTI_QUICK_FOLD_BUDGET,
                                    .skips_hash = TRUE };
  TuttiPrediction prediction;

  if (job == NULL || !tutti_simulate (job, &options, &prediction, error))
    return blame (point->measured, error);
  *predicted = tutti_error_sources (job, &prediction);
  return TRUE;
}
