#include "cli/commands/shared/workloads.h"

#include "base/core/error.h"
#include "base/text/names.h"
#include "cli/output/console.h"
#include "sim/workload/readers/load.h"
#include "topologies/cluster/nodes.h"
#include "topologies/description/load.h"
#include "topologies/presets/presets.h"

#include <stdio.h>

enum { MAX_TUNED_CALLS = 4096 };

TuttiStudy *
tutti_workload_study (const TuttiOptions *options, GError **error)
{
  return tutti_study_new (options, &(TuttiStudyRules){ .sizes = "1KiB", .ignore_entries = TRUE },
                          error);
}

gboolean
tutti_options_size_is_open (const TuttiOptions *options)
{
  for (char **setting = options->settings; setting != NULL && *setting != NULL; setting++)
    if (g_ascii_strncasecmp (*setting, "nodes", sizeof "nodes" - 1) == 0)
      return FALSE;
  return options->cluster != NULL && options->nodes == NULL && options->plan == NULL &&
         tutti_names_find (tutti_preset_names, options->cluster, "preset", NULL) >= 0;
}

gboolean
tutti_study_resize (TuttiStudy *study, int nodes, int per_node, GError **error)
{
  const TuttiCluster *old = study->cluster;
  const TuttiClusterOverrides size = { nodes, .devices_per_node = per_node != old->devices_per_node
                                                                      ? per_node
                                                                      : 0 };

  if (nodes == old->nodes && per_node == old->devices_per_node)
    return TRUE;

  TuttiCluster *cluster = tutti_cluster_from_json (old->json, &size, error);
  if (cluster == NULL) {
    g_prefix_error (error, "on the %d x %d devices that the job takes: ", nodes, per_node);
    return FALSE;
  }
  tutti_cluster_free (study->cluster);
  study->cluster = cluster;
  return TRUE;
}

gboolean
tutti_study_fit (TuttiStudy *study, int n_ranks, GError **error)
{
  const int per_node = MIN (study->cluster->devices_per_node, n_ranks);

  if (tutti_nodes_differ_in_size (study->cluster))
    return n_ranks == tutti_cluster_size (study->cluster) ||
           tutti_refuse (error,
                         "the job has %d ranks, and the cluster %d, on nodes of different sizes; "
                         "change the job, --nodes or node_ranges",
                         n_ranks, tutti_cluster_size (study->cluster));
  if (n_ranks % per_node != 0)
    return tutti_refuse (
        error, "%d ranks do not fill whole nodes of %d devices; change --devices-per-node", n_ranks,
        per_node);
  if (n_ranks != tutti_cluster_size (study->cluster))
    tutti_note ("the job takes %d x %d devices", n_ranks / per_node, per_node);
  return tutti_study_resize (study, n_ranks / per_node, per_node, error);
}

/* Ranks that leave the last node part empty keep the cluster's first devices. */
static gboolean
make_room (TuttiStudy *study, const TuttiOptions *options, int n_ranks, GError **error)
{
  const int n_devices = tutti_cluster_size (study->cluster),
            per_node = study->cluster->devices_per_node;

  if (n_ranks != n_devices && study->plan != NULL)
    return tutti_refuse (error, "the workload has %d ranks, and the plan covers %d", n_ranks,
                         n_devices);
  if (n_ranks > n_devices && !tutti_options_size_is_open (options))
    return tutti_refuse (error,
                         "the workload has %d ranks, and the cluster only %d; use --nodes %d",
                         n_ranks, n_devices, (n_ranks + per_node - 1) / per_node);
  if (tutti_nodes_differ_in_size (study->cluster))
    return n_ranks < n_devices || tutti_study_fit (study, n_ranks, error);
  if (n_ranks > per_node && n_ranks % per_node != 0)
    return tutti_study_resize (study, n_ranks / per_node + 1, per_node, error);
  return tutti_study_fit (study, n_ranks, error);
}

TuttiWorkload *
tutti_study_load_workload (TuttiStudy *study, const TuttiOptions *options, char *const *paths,
                           GError **error)
{
  const TuttiCluster *cluster = study->cluster;
  const TuttiWorkloadDefaults defaults = { tutti_cluster_size (cluster), cluster };
  g_autoptr (TuttiWorkload) workload = tutti_workload_load (paths, defaults, error);

  if (workload == NULL || !make_room (study, options, workload->n_ranks, error))
    return NULL;
  if (workload->warning != NULL)
    tutti_note ("warning: %s: %s", paths[0], workload->warning);
  return g_steal_pointer (&workload);
}

TuttiSetup
tutti_study_setup (const TuttiStudy *study, const TuttiOptions *options)
{
  return (TuttiSetup){ study->cluster, study->plan, tutti_study_case (study, 0)->choice,
                       study->limits, .fold = options->fold };
}

static gboolean
has_case (const TuttiStudy *study, const TuttiRequest *request)
{
  for (guint i = 0; i < study->cases->len; i++) {
    const TuttiRequest *other = &tutti_study_case (study, i)->request;
    if (other->op == request->op && other->bytes == request->bytes &&
        other->shape.size == request->shape.size && other->shape.stride == request->shape.stride)
      return TRUE;
  }
  return FALSE;
}

gboolean
tutti_study_take_calls (TuttiStudy *study, const TuttiSetup *setup, const TuttiWorkload *workload,
                        GError **error)
{
  size_t n_irregular = 0;

  if (workload->n_ranks != tutti_cluster_size (study->cluster))
    return tutti_refuse (
        error, "a plan is for whole nodes, which %d ranks do not fill; change --devices-per-node",
        workload->n_ranks);
  g_array_set_size (study->cases, 0);
  for (size_t i = 0; i < workload->calls.length; i++) {
    const TuttiRequest *request = &workload->calls.items[i].request;
    const TuttiCase added = { *request, tutti_setup_choice (setup, request->op) };

    n_irregular += request->shape.size == 0;
    if (request->shape.size > 1 && !has_case (study, request))
      g_array_append_val (study->cases, added);
    if (study->cases->len > MAX_TUNED_CALLS)
      return tutti_refuse (
          error,
          "the workload has more than the limit of %d different calls; tune a range with --bytes",
          MAX_TUNED_CALLS);
  }
  if (n_irregular > 0)
    tutti_note ("%zu calls are left out: a plan holds only groups whose ranks are evenly spaced",
                n_irregular);
  return study->cases->len > 0 ||
         tutti_refuse (error, "the workload makes no call that could be tuned");
}

void
tutti_results_caveats (TuttiTable *table, TuttiLinkClass limit, unsigned shortcuts,
                       GPtrArray *texts)
{
  tutti_table_text (table, "limiting_link", TUTTI_IF_ROOM ("limited by"),
                    limit != TUTTI_NO_LINK ? tutti_link_class_names[limit] : NULL);
  tutti_results_approximations (table, shortcuts, texts);
}

void
tutti_results_approximations (TuttiTable *table, unsigned shortcuts, GPtrArray *texts)
{
  g_autoptr (GString) joined = g_string_new (NULL);
  cJSON *list = cJSON_CreateArray ();

  tutti_shortcuts_describe (shortcuts, texts);
  for (guint i = 0; i < texts->len; i++) {
    cJSON_AddItemToArray (list, cJSON_CreateString (texts->pdata[i]));
    g_string_append_printf (joined, "%s%s", i > 0 ? "; " : "", (const char *) texts->pdata[i]);
  }
  tutti_table_json (table, "approximations", NULL, list, joined->str);
}

void
tutti_caveats_print (const GPtrArray *texts)
{
  if (texts->len > 0)
    puts ("\nApproximations:");
  for (guint i = 0; i < texts->len; i++)
    tutti_print_wrapped (2, "- %s", (const char *) texts->pdata[i]);
}
