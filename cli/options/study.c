#include "cli/options/study.h"

#include "algos/select/auto.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/units.h"
#include "cli/options/study-private.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "topologies/description/load.h"

#include <string.h>

#define LARGEST_PARAMETER 1e18

static TuttiCluster *
cluster_of_ranks (int ranks, const TuttiClusterOverrides *overrides, GError **error)
{
  const int per_node = overrides->devices_per_node;
  const int nodes =
      overrides->nodes > 0 ? overrides->nodes : MAX (per_node > 0 ? ranks / per_node : 1, 1);
  const TuttiClusterOverrides settings = { .settings = overrides->settings };

  g_autoptr (TuttiCluster) hosts =
      tutti_cluster_of_hosts (nodes, per_node > 0 ? per_node : MAX (ranks / nodes, 1), error);
  return hosts != NULL ? tutti_cluster_from_json (hosts->json, &settings, error) : NULL;
}

static TuttiCluster *
find_cluster (const TuttiOptions *options, const TuttiCluster *fallback, int ranks,
              const TuttiClusterOverrides *overrides, GError **error)
{
  const gboolean takes_ranks = (options->command->groups & TUTTI_OPTIONS_RANKS) != 0;

  if (options->cluster != NULL)
    return tutti_cluster_load (options->cluster, overrides, error);
  if (fallback != NULL)
    return tutti_cluster_from_json (fallback->json, overrides, error);
  if (takes_ranks && (ranks > 0 || overrides->nodes > 0 || overrides->devices_per_node > 0))
    return cluster_of_ranks (ranks, overrides, error);
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
               "no cluster given; use --cluster with a file or a preset such as ascend-910b%s%s",
               takes_ranks ? ", or --ranks N" : "",
               options->command->groups & TUTTI_OPTIONS_PLAN ? ", or --plan FILE" : "");
  return NULL;
}

static gboolean
check_ranks (const TuttiOptions *options, const TuttiCluster *cluster, int ranks, GError **error)
{
  const gboolean planned = options->plan != NULL && options->cluster == NULL;

  if (ranks == 0 || ranks == tutti_cluster_size (cluster))
    return TRUE;
  return tutti_refuse (error, "--ranks: %s %d ranks (%d nodes of %d devices), not %d",
                       planned ? "the plan covers" : "the cluster has",
                       tutti_cluster_size (cluster), cluster->nodes, cluster->devices_per_node,
                       ranks);
}

gboolean
tutti_options_size (const TuttiOptions *options, TuttiClusterOverrides *overrides, GError **error)
{
  return tutti_option_int ("--nodes", options->nodes, 1, TUTTI_MAX_DEVICES, &overrides->nodes,
                           error) &&
         tutti_option_int ("--devices-per-node", options->devices_per_node, 1, TUTTI_MAX_DEVICES,
                           &overrides->devices_per_node, error);
}

TuttiCluster *
tutti_options_cluster (const TuttiOptions *options, const TuttiCluster *fallback, GError **error)
{
  TuttiClusterOverrides overrides = { .settings = options->settings };
  int ranks = 0;

  if (!tutti_options_size (options, &overrides, error) ||
      !tutti_option_int ("--ranks", options->ranks, 1, TUTTI_MAX_DEVICES, &ranks, error))
    return NULL;

  g_autoptr (TuttiCluster) cluster = find_cluster (options, fallback, ranks, &overrides, error);
  if (cluster == NULL || !check_ranks (options, cluster, ranks, error))
    return NULL;
  return g_steal_pointer (&cluster);
}

static gboolean
read_parameter (const char *text, TuttiChoice *choice, GError **error)
{
  g_auto (GStrv) words = g_strsplit (text, "=", 2);
  double value = 0;

  if (g_strv_length (words) != 2 || *g_strstrip (words[0]) == '\0')
    return tutti_refuse (error, "--param: write \"%.64s\" as NAME=VALUE", text);
  if (!tutti_option_number ("--param", words[1], -LARGEST_PARAMETER, LARGEST_PARAMETER, &value,
                            error))
    return FALSE;
  if (!tutti_choice_set (choice, g_intern_string (words[0]), value))
    return tutti_refuse (error, "--param: an algorithm has at most %d parameters",
                         TUTTI_MAX_PARAMETERS);
  return TRUE;
}

static gboolean
read_choice (const TuttiOptions *options, TuttiChoice *choice, GError **error)
{
  int matcher = choice->matcher, engine = choice->engine;
  g_auto (GStrv) parameters = tutti_option_list ("--param", options->parameters, error);

  if (parameters == NULL ||
      !tutti_option_name ("--matcher", options->matcher, tutti_matcher_names, &matcher, error) ||
      !tutti_option_name ("--engine", options->engine, tutti_engine_names, &engine, error) ||
      !tutti_option_number ("--split", options->split, 0, 1, &choice->split, error) ||
      !tutti_option_size ("--loop", options->loop, 1, &choice->loop_bytes, error))
    return FALSE;
  choice->matcher = matcher;
  choice->engine = engine;
  /* With a plan, auto leaves the choice to that. */
  if (options->algo != NULL &&
      !(options->plan != NULL && tutti_names_equal (options->algo, "auto")))
    choice->algo = g_intern_string (options->algo);
  for (char **parameter = parameters; *parameter != NULL; parameter++)
    if (!read_parameter (*parameter, choice, error))
      return FALSE;
  return TRUE;
}

static gboolean
check_plan_size (const TuttiStudy *study, const char *path, GError **error)
{
  const TuttiCluster *planned = study->plan->cluster;

  if (tutti_cluster_size (study->cluster) == tutti_cluster_size (planned))
    return TRUE;
  return tutti_refuse (
      error,
      "the plan %s does not cover %d ranks; it covers %d (%d nodes of %d devices). "
      "Tune a new plan for this cluster",
      path, tutti_cluster_size (study->cluster), tutti_cluster_size (planned), planned->nodes,
      planned->devices_per_node);
}

static gboolean
load_files (TuttiStudy *study, const TuttiOptions *options, const TuttiCluster *fallback,
            GError **error)
{
  if (options->plan != NULL) {
    study->plan = tutti_plan_load (options->plan, error);
    if (study->plan == NULL)
      return FALSE;
    study->limits =
        (TuttiLimits){ study->plan->buffer_bytes, .deterministic = study->plan->deterministic };
    study->plan_path = g_strdup (options->plan);
    fallback = study->plan->cluster;
  }
  study->cluster = tutti_options_cluster (options, fallback, error);
  if (study->cluster == NULL ||
      (study->plan != NULL && !check_plan_size (study, options->plan, error)))
    return FALSE;
  if (options->counts != NULL)
    study->counts = tutti_counts_load (options->counts, error);
  return options->counts == NULL || study->counts != NULL;
}

/* A cluster that names no library gets the one that will run on it. */
static gboolean
add_library (TuttiStudy *study, GError **error)
{
  g_autofree char *setting =
      g_strconcat ("library=", tutti_target_names[study->limits.target], NULL);
  char *newest = study->limits.target == TUTTI_FOR_HCCL ? "vendor.generation=ascend-950" : NULL;
  const TuttiClusterOverrides overrides = { .settings = (char *[]){ setting, newest, NULL } };
  g_autoptr (TuttiCluster) bare = study->cluster;

  study->has_bare_plan =
      study->plan != NULL && cJSON_Compare (bare->json, study->plan->cluster->json, TRUE);
  study->cluster = tutti_cluster_from_json (bare->json, &overrides, error);
  return study->cluster != NULL;
}

static gboolean
settle_target (TuttiStudy *study, const TuttiOptions *options, const TuttiStudyRules *rules,
               GError **error)
{
  const TuttiTarget own = tutti_target_of (study->cluster);
  int target = rules->place == TUTTI_ON_HOST                             ? TUTTI_FOR_TUTTI
               : rules->place == TUTTI_ON_GPUS && own == TUTTI_FOR_TUTTI ? TUTTI_FOR_NCCL
                                                                         : own;

  if (!tutti_option_name ("--for", options->target, tutti_target_names, &target, error))
    return FALSE;
  study->limits.target = target;
  if (rules->place == TUTTI_ON_HOST && target != TUTTI_FOR_TUTTI)
    return tutti_refuse (error, "--for: on host memory tutti executes the calls itself; for NCCL "
                                "or RCCL add --memory gpu");
  if (rules->place == TUTTI_ON_GPUS && !tutti_target_is_gpu (target))
    return tutti_refuse (error, "on GPUs the calls are made with nccl or rccl, not with %s",
                         tutti_target_names[target]);
  if (target == TUTTI_FOR_TUTTI)
    return TRUE;
  if (own == TUTTI_FOR_TUTTI)
    return add_library (study, error);
  return tutti_target_is_gpu (own) == tutti_target_is_gpu (target) ||
         tutti_refuse (error, "--for: the cluster runs %s, not %s", tutti_target_names[own],
                       tutti_target_names[target]);
}

static void
note_overrides (const TuttiStudy *study, const TuttiOptions *options, const TuttiChoice *asked)
{
  const struct {
    const char *name;
    gboolean applies;
  } overrides[] = {
    { "the cluster given",
      !study->has_bare_plan &&
          !cJSON_Compare (study->cluster->json, study->plan->cluster->json, TRUE) },
    { "--buffer", study->limits.buffer_bytes != study->plan->buffer_bytes },
    { "--deterministic", options->deterministic && !study->plan->deterministic },
    { "--algo", asked->algo != NULL },
    { "--param", options->parameters != NULL },
    { "--matcher", options->matcher != NULL },
    { "--engine", options->engine != NULL },
    { "--split", options->split != NULL },
    { "--loop", options->loop != NULL },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (overrides); i++)
    if (overrides[i].applies)
      tutti_note ("%s overrides the plan %s", overrides[i].name, options->plan);
}

gboolean
tutti_study_follow_plan (TuttiStudy *study, gboolean quiet, GError **error)
{
  unsigned unordered = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    TuttiCase *each = tutti_study_case (study, i);
    const TuttiSelector selector = { study->plan, each->choice, study->limits };
    TuttiSelection selection;

    if (!tutti_select_for_request (&selector, study->cluster, &each->request, &selection, error))
      return FALSE;
    each->choice = selection.choice;
    if (selection.use == TUTTI_PLAN_NOT_DETERMINISTIC)
      unordered |= TUTTI_OPERATOR_BIT (each->request.op);
  }

  g_autofree char *operators = tutti_operators_describe (unordered);
  if (unordered != 0 && !quiet)
    tutti_note ("the plan is set aside for %s where it does not reduce in rank order", operators);
  return TRUE;
}

static void
note_unused_split (const TuttiStudy *study)
{
  unsigned operators = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    const TuttiCase *each = tutti_study_case (study, i);
    if (!tutti_choice_takes_split (&each->choice, each->request.op, study->limits))
      operators |= TUTTI_OPERATOR_BIT (each->request.op);
  }

  g_autofree char *names = tutti_operators_describe (operators);
  if (operators != 0)
    tutti_note ("--split has no effect on %s where the algorithm has no split; `tutti algos` shows "
                "which have one",
                names);
}

static void
note_unused_rates (const cJSON *json)
{
  if (tutti_json_given (json, "fault_rates") != NULL && tutti_json_given (json, "draw") == NULL &&
      tutti_json_given (json, "mended") == NULL)
    tutti_note ("fault_rates act only in a draw; add --set draw=1, or use `tutti sweep --draws`");
}

TuttiStudy *
tutti_study_new (const TuttiOptions *options, const TuttiStudyRules *rules, GError **error)
{
  static const TuttiStudyRules default_rules = { 0 };
  g_autoptr (TuttiStudy) study = g_new0 (TuttiStudy, 1);
  TuttiChoice asked = tutti_choice_open ();

  if (rules == NULL)
    rules = &default_rules;
  study->cases = g_array_new (FALSE, FALSE, sizeof (TuttiCase));
  study->limits.buffer_bytes = TUTTI_DEFAULT_BUFFER;
  if (!read_choice (options, &asked, error) ||
      !load_files (study, options, rules->cluster, error) ||
      !settle_target (study, options, rules, error) ||
      !tutti_option_size ("--buffer", options->buffer, 1, &study->limits.buffer_bytes, error))
    return NULL;
  study->limits.deterministic |= options->deterministic;

  const gboolean planned = study->plan != NULL && !rules->ignore_entries;
  if (!tutti_cases_list (study, options, rules, error))
    return NULL;
  for (guint i = 0; i < study->cases->len; i++)
    tutti_study_case (study, i)->choice = asked;
  if (planned && !tutti_study_follow_plan (study, rules->quiet, error))
    return NULL;
  if (!rules->quiet)
    note_unused_rates (study->cluster->json);
  if (options->split != NULL && !rules->quiet)
    note_unused_split (study);
  if (planned && !rules->quiet)
    note_overrides (study, options, &asked);
  return g_steal_pointer (&study);
}

void
tutti_study_free (TuttiStudy *study)
{
  if (study == NULL)
    return;
  g_array_unref (study->cases);
  g_clear_pointer (&study->counts, tutti_counts_free);
  g_clear_pointer (&study->plan, tutti_plan_free);
  g_clear_pointer (&study->cluster, tutti_cluster_free);
  g_free (study->plan_path);
  g_free (study);
}

char *
tutti_study_describe (const TuttiStudy *study, const TuttiRequest *request)
{
  GString *text = g_string_new (tutti_operator_names[request->op]);
  g_autofree char *size = tutti_size_format (request->bytes);

  if (request->op != TUTTI_BARRIER)
    g_string_append_printf (text, " of %s", size);
  if (request->shape.size < tutti_cluster_size (study->cluster))
    g_string_append_printf (text, " in groups of %d:%d", request->shape.size,
                            request->shape.stride);
  return g_string_free (text, FALSE);
}

void
tutti_study_progress (const TuttiStudy *study, guint index, double share)
{
  g_autofree char *label = tutti_study_describe (study, &tutti_study_case (study, index)->request);

  tutti_progress ((index + share) / study->cases->len, label);
}

TuttiJob *
tutti_study_job (const TuttiStudy *study, guint index, GError **error)
{
  const TuttiCase *wanted = tutti_study_case (study, index);
  TuttiJob *job =
      tutti_job_new (study->cluster, &wanted->request, &wanted->choice, study->limits, error);

  if (job == NULL) {
    g_autofree char *asked = tutti_study_describe (study, &wanted->request);
    g_prefix_error (error, "%s: ", asked);
  }
  return job;
}
