#include "cli/output/explain.h"

#include "algos/job/graph-bound.h"
#include "base/text/units.h"
#include "topologies/network/cluster-graph.h"

/* A table sums a longer path by label; JSON has it all. */
enum { SHOWN_LINKS = 10, SHOWN_STEPS = 24, SHOWN_VERTICES = 6 };

#define CUT_HEADING "the cut that sets the bound"

static const char *const cause_headings[TUTTI_N_CAUSES] = {
  [TUTTI_CAUSE_SHARING] = "slowed by sharing",
  [TUTTI_CAUSE_QUEUED] = "queued behind other messages",
  [TUTTI_CAUSE_RECEIVER] = "waiting for the receiver",
};

static double
sum_of (const double *seconds)
{
  double sum = 0;

  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++)
    sum += seconds[cause];
  return sum;
}

static TuttiTable *
tabulate_causes (const TuttiExplanation *explanation)
{
  TuttiTable *table = tutti_table_new ("causes");

  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++) {
    const double seconds = explanation->seconds[cause];
    if (seconds == 0)
      continue;
    tutti_table_add_row (table);
    tutti_table_text (table, "cause", "where the time goes",
                      cause_headings[cause] != NULL ? cause_headings[cause]
                                                    : tutti_cause_names[cause]);
    tutti_table_number (table, "time_us", "time (us)", seconds * 1e6, 2);
    tutti_table_number (table, "share", "share (%)", 100 * seconds / sum_of (explanation->seconds),
                        1);
  }
  return table;
}

static void
add_step (TuttiTable *table, const char *heading, const TuttiPathStep *step)
{
  const char *kinds[TUTTI_OP_JOIN + 2] = { NULL };
  int n_kinds = 0, main_cause = 0;

  for (int kind = 0; kind <= TUTTI_OP_JOIN; kind++)
    if (step->kinds >> kind & 1)
      kinds[n_kinds++] = tutti_op_kind_names[kind];
  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++)
    if (step->seconds[cause] > step->seconds[main_cause])
      main_cause = cause;
  tutti_table_add_row (table);
  tutti_table_text (table, "label", heading, step->label);
  tutti_table_integer (table, "repeats", "repeats", step->n_repeats);
  tutti_table_integer (table, "first_rank", "from rank", step->first_device);
  tutti_table_integer (table, "last_rank", "to rank", step->last_device);
  tutti_table_integer (table, "operations", TUTTI_IF_ROOM ("operations"), step->n_ops);
  tutti_table_names (table, "kinds", TUTTI_IF_ROOM ("kinds"), kinds);
  tutti_table_number (table, "start_us", "start (us)", step->start * 1e6, 2);
  tutti_table_number (table, "time_us", "time (us)", sum_of (step->seconds) * 1e6, 2);
  tutti_table_text (table, "main_cause", "mostly", tutti_cause_names[main_cause]);
}

static TuttiTable *
tabulate_path (const GArray *path, guint most_steps)
{
  TuttiTable *table = tutti_table_new ("critical_path");
  g_autoptr (GArray) sums = path->len > most_steps ? tutti_path_by_label (path) : NULL;
  const GArray *steps = sums != NULL ? sums : path;

  for (guint i = 0; i < steps->len; i++)
    add_step (table, sums != NULL ? "critical path, by label" : "critical path",
              &g_array_index (steps, TuttiPathStep, i));
  return table;
}

static TuttiTable *
tabulate_links (const GArray *links, const TuttiCluster *cluster)
{
  TuttiTable *table = tutti_table_new ("busiest_links");

  for (guint i = 0; i < MIN (links->len, SHOWN_LINKS); i++) {
    const TuttiLinkUse *use = &g_array_index (links, TuttiLinkUse, i);
    g_autofree char *name = tutti_link_describe (cluster, use->link.id);
    tutti_table_add_row (table);
    tutti_table_text (table, "name", "busiest links", name);
    tutti_table_text (table, "class", NULL, tutti_link_class_names[use->link.class]);
    tutti_table_size (table, "bytes", "bytes", (uint64_t) use->bytes);
    tutti_table_number (table, "bandwidth_gbs", "bandwidth (GB/s)", use->link.bandwidth / 1e9, 2);
    tutti_table_number (table, "busy_percent", "busy (%)", 100 * use->busy, 1);
  }
  return table;
}

static TuttiTable *
tabulate_classes (const TuttiClassUse *classes)
{
  TuttiTable *table = tutti_table_new ("link_classes");

  for (int i = 0; i < TUTTI_N_LINK_CLASSES; i++) {
    if (classes[i].n_links == 0)
      continue;
    tutti_table_add_row (table);
    tutti_table_text (table, "class", "link class", tutti_link_class_names[i]);
    tutti_table_integer (table, "links", "links used", classes[i].n_links);
    tutti_table_size (table, "bytes", "bytes", (uint64_t) classes[i].bytes);
    tutti_table_number (table, "mean_busy_percent", "mean busy (%)", 100 * classes[i].mean_busy, 1);
    tutti_table_number (table, "max_busy_percent", "most busy (%)", 100 * classes[i].most_busy, 1);
  }
  return table;
}

/* Names the side of the cut that has fewer vertices. */
static void
add_set (TuttiTable *table, const TuttiGraph *graph, const gboolean *has)
{
  cJSON *vertices = cJSON_CreateArray (), *links = cJSON_CreateArray ();
  int n_inside = 0, n_named = 0;

  for (int vertex = 0; vertex < graph->n_vertices; vertex++)
    n_inside += has[vertex];

  const gboolean is_out = 2 * n_inside <= graph->n_vertices;
  g_autoptr (GString) text = g_string_new (is_out ? "out of" : "into");
  for (int vertex = 0; vertex < graph->n_vertices; vertex++) {
    if (has[vertex] != is_out)
      continue;
    cJSON_AddItemToArray (vertices, cJSON_CreateString (tutti_vertex_name (graph, vertex)));
    if (++n_named <= SHOWN_VERTICES)
      g_string_append_printf (text, "%s %s", n_named > 1 ? "," : "",
                              tutti_vertex_name (graph, vertex));
  }
  if (n_named > SHOWN_VERTICES)
    g_string_append_printf (text, " and %d more", n_named - SHOWN_VERTICES);
  for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++) {
    const char *ends[] = { tutti_vertex_name (graph, edge->from),
                           tutti_vertex_name (graph, edge->to) };
    if (has[edge->from] && !has[edge->to])
      cJSON_AddItemToArray (links, cJSON_CreateStringArray (ends, 2));
  }

  g_autofree char *n_links = g_strdup_printf ("%d", cJSON_GetArraySize (links));
  tutti_table_text (table, "kind", NULL, is_out ? "out" : "in");
  tutti_table_json (table, "vertices", CUT_HEADING, vertices, text->str);
  tutti_table_json (table, "links", "links", links, n_links);
}

static TuttiTable *
tabulate_cut (const TuttiJob *job)
{
  TuttiTable *table = tutti_table_new ("bound_cut");
  const TuttiGraphCut cut = tutti_graph_cut (job);

  if (cut.kind == TUTTI_CUT_NONE)
    return table;
  tutti_table_add_row (table);
  if (cut.kind == TUTTI_CUT_SET) {
    add_set (table, tutti_cluster_graph (job->cluster), cut.has);
  } else {
    g_autofree char *parts = g_strdup_printf ("between %d parts, to reduce and back", cut.n_parts);
    const char *const names[][2] = {
      [TUTTI_CUT_PARTS] = { "parts", parts },
      [TUTTI_CUT_HOPS] = { "hops", "all links, for each hop of each block" },
      [TUTTI_CUT_SHARED] = { "shared", "links that devices share, for each of those devices" },
    };
    tutti_table_text (table, "kind", NULL, names[cut.kind][0]);
    tutti_table_text (table, "description", CUT_HEADING, names[cut.kind][1]);
  }
  tutti_table_size (table, "bytes", "bytes", (uint64_t) MIN (cut.bytes, 0x1p63));
  tutti_table_number (table, "bandwidth_gbs", "bandwidth (GB/s)", cut.bandwidth / 1e9, 2);
  tutti_table_number (table, "time_us", "time (us)", cut.bytes / cut.bandwidth * 1e6, 2);
  return table;
}

/* These two take over @table. */
static void
append_table (GString *text, TuttiTable *table)
{
  g_autofree char *rows = tutti_table_format (table, TUTTI_FORMAT_TABLE);

  if (*rows != '\n')
    g_string_append_printf (text, "\n%s", rows);
  tutti_table_free (table);
}

static void
nest_table (TuttiTable *results, TuttiTable *table)
{
  tutti_table_nest (results, table);
  tutti_table_free (table);
}

void
tutti_results_explain (TuttiTable *results, const TuttiJob *job, const TuttiExplainer *explainer,
                       TuttiFormat format, GString *text)
{
  g_auto (TuttiExplanation) explanation = tutti_explainer_finish (explainer);

  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++) {
    g_autofree char *key = g_strdup_printf ("path_%s_us", tutti_cause_names[cause]);
    tutti_table_number (results, key, NULL, explanation.seconds[cause] * 1e6, 2);
  }
  if (format == TUTTI_FORMAT_JSON) {
    nest_table (results, tabulate_path (explanation.path, G_MAXUINT));
    nest_table (results, tabulate_links (explanation.links, job->cluster));
    nest_table (results, tabulate_classes (explanation.classes));
    if (job->cluster->graph != NULL)
      nest_table (results, tabulate_cut (job));
  } else if (format == TUTTI_FORMAT_TABLE) {
    g_autofree char *size = tutti_size_format (job->request.bytes);
    g_string_append_printf (text, "\n%s of %s:\n", tutti_operator_names[job->request.op], size);
    append_table (text, tabulate_causes (&explanation));
    append_table (text, tabulate_path (explanation.path, SHOWN_STEPS));
    append_table (text, tabulate_links (explanation.links, job->cluster));
    append_table (text, tabulate_classes (explanation.classes));
    if (job->cluster->graph != NULL)
      append_table (text, tabulate_cut (job));
  }
}
