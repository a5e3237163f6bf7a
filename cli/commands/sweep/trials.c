/* The points that --draws and --mend add to a sweep. */
#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/workloads.h"
#include "cli/commands/sweep/sweep.h"

enum { MAX_MENDED = 256 };

static gboolean
has_field (const TuttiCluster *cluster, const char *path)
{
  return tutti_json_given (cluster->json, path) != NULL;
}

static gboolean
is_left_to_chance (const TuttiCluster *cluster)
{
  return has_field (cluster, "fault_rates") ||
         g_ptr_array_find_with_equal_func (cluster->imperfections, "hashing", g_str_equal, NULL) ||
         g_ptr_array_find_with_equal_func (cluster->imperfections, "placement", g_str_equal, NULL);
}

static gboolean
check_mending (const TuttiCluster *cluster, const TuttiOptions *point, gboolean draws,
               GError **error)
{
  const guint n_imperfections = cluster->imperfections->len;

  if (has_field (cluster, "fault_rates") && !draws && !has_field (cluster, "draw"))
    return tutti_refuse (error, "--mend: fault_rates act only in a draw; add --draws N to rank the "
                                "kinds of part, or --set draw=N to rank the parts of one draw");
  if (has_field (cluster, "draw") && point->command != &tutti_sim_command &&
      tutti_options_size_is_open (point))
    return tutti_refuse (error, "--mend: give --nodes, on which the parts of a draw depend");
  if (n_imperfections == 0)
    return tutti_refuse (error, "--mend: the cluster has nothing to mend: no faults, fault_rates, "
                                "fabric.ecmp or fabric.scatter");
  return n_imperfections <= MAX_MENDED ||
         tutti_refuse (error, "--mend: the cluster has %u imperfections, and the limit is %d",
                       n_imperfections, MAX_MENDED);
}

static gboolean
take_imperfections (TuttiTrials *trials, const TuttiCluster *cluster, GError **error)
{
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();

  for (guint i = 0; i < cluster->imperfections->len; i++)
    g_strv_builder_add (builder, cluster->imperfections->pdata[i]);

  g_auto (GStrv) names = g_strv_builder_end (builder);
  if (trials->imperfections == NULL)
    trials->imperfections = g_strdupv (names);
  return g_strv_equal ((const char **) names, (const char **) trials->imperfections) ||
         tutti_refuse (error, "--mend needs the same imperfections at every point; make a sweep "
                              "for each cluster");
}

/* A combination whose cluster cannot be read says so in its own row. */
static gboolean
look_at_clusters (TuttiGrid *grid, gboolean mends, GError **error)
{
  const gboolean draws = grid->trials.n_draws > 0;
  g_autoptr (GError) fault = NULL;
  gboolean has_cluster = FALSE, has_chance = FALSE;

  for (guint point = 0; point < grid->n_points; point++) {
    g_auto (GStrv) words = tutti_grid_words (grid, point);
    g_auto (TuttiOptions) options = { 0 };
    g_autoptr (TuttiPlan) plan = NULL;

    g_clear_error (&fault);
    if (!tutti_options_parse (&options, grid->command, words, &fault) ||
        (options.plan != NULL && (plan = tutti_plan_load (options.plan, &fault)) == NULL))
      continue;

    g_autoptr (TuttiCluster) cluster =
        tutti_options_cluster (&options, plan != NULL ? plan->cluster : NULL, &fault);
    if (cluster == NULL)
      continue;
    if (has_field (cluster, "mended") || (draws && has_field (cluster, "draw")))
      return tutti_refuse (error, "the sweep sets the cluster's `%s` itself; drop that field",
                           has_field (cluster, "mended") ? "mended" : "draw");
    if (mends && (!check_mending (cluster, &options, draws, error) ||
                  !take_imperfections (&grid->trials, cluster, error)))
      return FALSE;
    has_cluster = TRUE;
    has_chance |= is_left_to_chance (cluster);
  }
  if (!has_cluster)
    return tutti_propagate (error, g_steal_pointer (&fault));
  return !draws || has_chance ||
         tutti_refuse (error,
                       "--draws: the cluster leaves nothing to chance; give it fabric.ecmp, "
                       "fabric.scatter or fault_rates, as in --set fault_rates.nic.slow=0.01");
}

static gboolean
check_count (double n_points, GError **error)
{
  return n_points <= TUTTI_MAX_POINTS ||
         tutti_refuse (error,
                       "with its draws and mendings the sweep has %.0f points, and the limit is %d",
                       n_points, TUTTI_MAX_POINTS);
}

gboolean
tutti_trials_add (TuttiGrid *grid, const TuttiOptions *options, GError **error)
{
  const gboolean mends = tutti_option_text (options, "mend") != NULL;
  TuttiTrials *trials = &grid->trials;

  if (!tutti_own_int (options, "draws", 1, TUTTI_MAX_POINTS, &trials->n_draws, error))
    return FALSE;
  if (trials->n_draws == 0 && !mends)
    return TRUE;
  if (grid->command == &tutti_verify_command)
    return tutti_refuse (error, "--draws and --mend compare times, and verify gives none");

  const double n_draws = MAX (trials->n_draws, 1);
  if (!check_count (grid->n_points * n_draws, error) || !look_at_clusters (grid, mends, error))
    return FALSE;

  const double n_points = 1 + n_draws * (1 + 2 * tutti_trials_count_mended (trials));
  if (!check_count (grid->n_points * n_points, error))
    return FALSE;
  trials->n_points = (guint) n_points;
  grid->n_points *= trials->n_points;
  for (guint i = 0; i < grid->axes->len; i++)
    ((TuttiAxis *) grid->axes->pdata[i])->stride *= trials->n_points;
  return TRUE;
}

static char *
write_mended (const TuttiTrials *trials, guint scenario)
{
  const guint n_mended = tutti_trials_count_mended (trials);
  const gboolean leaves_one = scenario > n_mended;
  g_autoptr (cJSON) names = cJSON_CreateArray ();

  for (guint i = 0; i < n_mended; i++)
    if ((i == (scenario - 1) % n_mended) != leaves_one)
      cJSON_AddItemToArray (names, cJSON_CreateString (trials->imperfections[i]));

  char *list = cJSON_PrintUnformatted (names);
  char *word = g_strconcat ("--set=mended=", list, NULL);
  cJSON_free (list);
  return word;
}

void
tutti_trials_append (const TuttiTrials *trials, guint point, GPtrArray *words)
{
  const guint trial = point % trials->n_points, n_draws = MAX (trials->n_draws, 1);

  if (trials->n_points == 1)
    return;
  if (trial == 0) {
    g_ptr_array_add (words, g_strdup ("--set=mended=all"));
    return;
  }
  if (trials->n_draws > 0)
    g_ptr_array_add (words, g_strdup_printf ("--set=draw=%u", 1 + (trial - 1) % n_draws));
  if (trial > n_draws)
    g_ptr_array_add (words, write_mended (trials, (trial - 1) / n_draws));
}
