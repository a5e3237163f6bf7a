/* SimGrid's platform XML. Its links have no ends: only routes say where they lie. So each direction
 * of a link gets two ends of its own, and each route joins the ends that follow each other on it.
 * What results is a graph, unless that joins two hosts or routers. */
#include "topologies/import/hostlist.h"
#include "topologies/import/import-private.h"
#include "topologies/import/xml.h"

/* A vertex, or one end of an edge. Those that routes join have one root. */
typedef struct {
  int parent;
  const char *name; /* of a host or router */
  gboolean is_host;
} Junction;

typedef struct {
  double bandwidth, latency;
  gboolean is_split;
  gboolean is_unshared; /* mostly a loopback, which no route between two hosts crosses */
  int starts[2]; /* of its edge in each direction, or -1; the next junction is the edge's end */
} PlatformLink;

typedef struct {
  GArray *junctions;
  GHashTable *named; /* 1 + the junction of each host and router */
  GPtrArray *links;
  GHashTable *link_of; /* by id */
  GPtrArray *routes;   /* their elements */
  int n_hosts, n_shared;
} Platform;

enum { UP, DOWN };

static Junction *
junction_at (const Platform *platform, int number)
{
  return &g_array_index (platform->junctions, Junction, number);
}

static int
add_junction (Platform *platform)
{
  const Junction junction = { .parent = (int) platform->junctions->len };

  g_array_append_val (platform->junctions, junction);
  return junction.parent;
}

static int
root_of (const Platform *platform, int number)
{
  for (Junction *at; (at = junction_at (platform, number))->parent != number;)
    number = at->parent = junction_at (platform, at->parent)->parent;
  return number;
}

/* A named junction stays the root. */
static gboolean
merge (Platform *platform, int first, int second, GError **error)
{
  Junction *a = junction_at (platform, root_of (platform, first));
  Junction *b = junction_at (platform, root_of (platform, second));

  if (a != b && a->name != NULL && b->name != NULL)
    return tutti_refuse (error,
                         "one end of a link would be at both \"%.40s\" and \"%.40s\", so these "
                         "routes form no graph; give each pair of neighbours its own link",
                         a->name, b->name);
  if (a->name != NULL)
    b->parent = a->parent;
  else
    a->parent = b->parent;
  return TRUE;
}

/* Returns: its junction, or -1. */
static int
add_named (Platform *platform, const char *name, gboolean is_host, GError **error)
{
  if (*name == '\0' || g_hash_table_contains (platform->named, name)) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "the id \"%.40s\" is empty or given twice",
                 name);
    return -1;
  }
  if (is_host && ++platform->n_hosts > TUTTI_MAX_GRAPH_DEVICES) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "more than the limit of %d hosts",
                 TUTTI_MAX_GRAPH_DEVICES);
    return -1;
  }

  const int number = add_junction (platform);
  char *kept = g_strdup (name);
  *junction_at (platform, number) = (Junction){ number, kept, is_host };
  g_hash_table_insert (platform->named, kept, GINT_TO_POINTER (number + 1));
  return number;
}

/* As in SimGrid, a bare number is bytes a second, or seconds. */
static gboolean
read_quantity (const xmlNode *node, const char *key, TuttiUnit unit, double *value, GError **error)
{
  const char *text = tutti_xml_attribute (node, key);
  char *end = NULL;

  *value = g_ascii_strtod (text, &end);
  if (*end != '\0' && !tutti_quantity_parse (text, unit, value, error))
    return tutti_fail_at (error, "%s: ", key);
  return (*value >= (unit == TUTTI_SECONDS ? 0 : 1) && *value <= 1e24) ||
         tutti_refuse (error, "%s=\"%.40s\" is missing or out of range", key, text);
}

static PlatformLink *
add_link (Platform *platform, const xmlNode *node, const char *rate_key, const char *time_key,
          GError **error)
{
  PlatformLink link = { .starts = { -1, -1 } };

  if (!read_quantity (node, rate_key, TUTTI_BYTES_PER_SECOND, &link.bandwidth, error) ||
      !read_quantity (node, time_key, TUTTI_SECONDS, &link.latency, error))
    return NULL;
  g_ptr_array_add (platform->links, g_memdup2 (&link, sizeof link));
  return platform->links->pdata[platform->links->len - 1];
}

/* Leads a route on through @link from the junction @at, which becomes the link's other end. */
static gboolean
cross (Platform *platform, PlatformLink *link, int direction, int *at, GError **error)
{
  int *start = &link->starts[direction];
  const int before = *at;

  if (*start < 0) {
    *start = add_junction (platform);
    add_junction (platform);
    platform->n_shared += !link->is_split && link->starts[!direction] >= 0;
  }
  *at = *start + 1;
  return merge (platform, before, *start, error);
}

static gboolean
read_link (Platform *platform, const xmlNode *node, GError **error)
{
  const char *id = tutti_xml_attribute (node, "id");
  const char *policy = tutti_xml_attribute (node, "sharing_policy");
  PlatformLink *link = add_link (platform, node, "bandwidth", "latency", error);

  if (link == NULL)
    return FALSE;
  link->is_unshared = tutti_matches ("(?i)FATPIPE|WIFI", policy);
  link->is_split = tutti_matches ("(?i)DUPLEX", policy);
  return g_hash_table_insert (platform->link_of, (char *) id, link) ||
         tutti_refuse (error, "the link \"%.40s\" is given twice", id);
}

/* Each host has a link to the router, or else up to the backbone and down from the router. */
static gboolean
add_cluster_host (Platform *platform, const xmlNode *node, const char *number, int entry,
                  int router, GError **error)
{
  g_autofree char *name = g_strconcat (tutti_xml_attribute (node, "prefix"), number,
                                       tutti_xml_attribute (node, "suffix"), NULL);
  const int host = add_named (platform, name, TRUE, error);
  PlatformLink *link = host >= 0 ? add_link (platform, node, "bw", "lat", error) : NULL;
  int up = host, down = router;

  if (link == NULL)
    return FALSE;
  link->is_split = !tutti_matches ("(?i)SHARED", tutti_xml_attribute (node, "sharing_policy"));
  return cross (platform, link, UP, &up, error) && merge (platform, up, entry, error) &&
         cross (platform, link, DOWN, &down, error) && merge (platform, down, host, error);
}

static gboolean
check_cluster (const xmlNode *node, GError **error)
{
  if (!tutti_matches ("(?i)^(FLAT)?$", tutti_xml_attribute (node, "topology")))
    return tutti_refuse (error, "only a FLAT cluster is read; `tutti topo generate` makes a torus, "
                                "fat tree or dragonfly");
  return (*tutti_xml_attribute (node, "limiter_link") == '\0' &&
          !tutti_matches ("(?i)FATPIPE", tutti_xml_attribute (node, "sharing_policy"))) ||
         tutti_refuse (error, "tutti has no limiter_link, and no FATPIPE but a backbone");
}

static gboolean
read_cluster (Platform *platform, const xmlNode *node, GError **error)
{
  const char *router_id = tutti_xml_attribute (node, "router_id");
  g_autofree char *router_name =
      g_strconcat (tutti_xml_attribute (node, "prefix"), tutti_xml_attribute (node, "id"),
                   "_router", tutti_xml_attribute (node, "suffix"), NULL);
  g_autofree char *range = g_strdup_printf ("[%s]", tutti_xml_attribute (node, "radical"));
  g_autoptr (GPtrArray) numbers = g_ptr_array_new_with_free_func (g_free);

  if (!check_cluster (node, error))
    return FALSE;
  if (!tutti_hostlist_expand (range, numbers, TUTTI_MAX_GRAPH_DEVICES, error))
    return tutti_fail_at (error, "radical: ");

  const int router =
      add_named (platform, *router_id != '\0' ? router_id : router_name, FALSE, error);
  int entry = router;
  if (router < 0)
    return FALSE;
  if (*tutti_xml_attribute (node, "bb_bw") != '\0') {
    PlatformLink *backbone = add_link (platform, node, "bb_bw", "bb_lat", error);
    int at = entry = add_junction (platform);
    if (backbone == NULL || !cross (platform, backbone, UP, &at, error) ||
        !merge (platform, at, router, error))
      return FALSE;
    if (tutti_matches ("(?i)FATPIPE", tutti_xml_attribute (node, "bb_sharing_policy")))
      backbone->bandwidth *= numbers->len;
  }
  for (guint i = 0; i < numbers->len; i++)
    if (!add_cluster_host (platform, node, numbers->pdata[i], entry, router, error))
      return FALSE;
  return TRUE;
}

static gboolean
read_element (Platform *platform, const xmlNode *node, GError **error)
{
  if (tutti_xml_is (node, "host") || tutti_xml_is (node, "router"))
    return add_named (platform, tutti_xml_attribute (node, "id"), tutti_xml_is (node, "host"),
                      error) >= 0;
  if (tutti_xml_is (node, "link"))
    return read_link (platform, node, error);
  if (tutti_xml_is (node, "cluster"))
    return read_cluster (platform, node, error);
  if (tutti_xml_is (node, "route") || tutti_xml_is (node, "zoneRoute") ||
      tutti_xml_is (node, "ASroute"))
    g_ptr_array_add (platform->routes, (void *) node);
  else if (node->type == XML_ELEMENT_NODE &&
           tutti_matches ("(?i)^(cabinet|peer|include|host_link|backbone|bypass)",
                          (const char *) node->name))
    return tutti_refuse (error,
                         "<%.40s> is not read; use hosts, routers, links and routes, or a cluster",
                         node->name);
  return TRUE;
}

/* libxml2 limits the depth. */
static gboolean
read_zone (Platform *platform, const xmlNode *zone, GError **error)
{
  for (const xmlNode *node = zone->children; node != NULL; node = node->next) {
    if (!read_element (platform, node, error))
      return tutti_fail_at (error, "line %ld: ", xmlGetLineNo (node));
    if ((tutti_xml_is (node, "zone") || tutti_xml_is (node, "AS")) &&
        !read_zone (platform, node, error))
      return FALSE;
  }
  return TRUE;
}

/* Only a split link says in which direction it is crossed. Any other keeps a direction that starts
 * @at here. Else it leads up from a route's start and down to its end, and between those it is one
 * edge, which all routes share. */
static int
direction_of (const Platform *platform, const PlatformLink *link, int at, gboolean is_down,
              gboolean is_last)
{
  if (link->is_split)
    return is_down ? DOWN : UP;
  for (int direction = UP; direction <= DOWN; direction++)
    if (link->starts[direction] >= 0 &&
        root_of (platform, link->starts[direction]) == root_of (platform, at))
      return direction;
  return is_last ? DOWN : UP;
}

static gboolean
follow (Platform *platform, const GPtrArray *hops, int from, int to, gboolean is_back,
        GError **error)
{
  int at = from;

  for (guint i = 0; i < hops->len; i++) {
    const xmlNode *hop = hops->pdata[is_back ? hops->len - 1 - i : i];
    PlatformLink *link = g_hash_table_lookup (platform->link_of, tutti_xml_attribute (hop, "id"));
    if (link == NULL)
      return tutti_refuse (error, "there is no link \"%.40s\"", tutti_xml_attribute (hop, "id"));
    if (link->is_unshared)
      return tutti_refuse (
          error, "flows share every link in tutti, so \"%.40s\" cannot be FATPIPE or WIFI",
          tutti_xml_attribute (hop, "id"));

    const gboolean is_last = hops->len > 1 ? i == hops->len - 1 : from > to;
    const gboolean is_down =
        (g_ascii_strcasecmp (tutti_xml_attribute (hop, "direction"), "DOWN") == 0) != is_back;
    if (!cross (platform, link, direction_of (platform, link, at, is_down, is_last), &at, error))
      return FALSE;
  }
  return merge (platform, at, to, error);
}

static gboolean
read_route (Platform *platform, const xmlNode *route, GError **error)
{
  static const char *const keys[2][2] = { { "gw_src", "gw_dst" }, { "src", "dst" } };
  g_autoptr (GPtrArray) hops = g_ptr_array_new ();
  int ends[2];

  for (int i = 0; i < 2; i++) {
    const char *name = tutti_xml_attribute (route, keys[tutti_xml_is (route, "route")][i]);
    ends[i] = GPOINTER_TO_INT (g_hash_table_lookup (platform->named, name)) - 1;
    if (ends[i] < 0)
      return tutti_refuse (error, "there is no host or router \"%.40s\"", name);
  }
  for (const xmlNode *hop = route->children; hop != NULL; hop = hop->next)
    if (tutti_xml_is (hop, "link_ctn"))
      g_ptr_array_add (hops, (void *) hop);
  return ends[0] == ends[1] ||
         (follow (platform, hops, ends[0], ends[1], FALSE, error) &&
          (g_ascii_strcasecmp (tutti_xml_attribute (route, "symmetrical"), "NO") == 0 ||
           follow (platform, hops, ends[1], ends[0], TRUE, error)));
}

/* Routes of one link say exactly where it lies, so they come first. */
static int
compare_lengths (const void *a, const void *b)
{
  return (int) xmlChildElementCount (*(xmlNode *const *) a) -
         (int) xmlChildElementCount (*(xmlNode *const *) b);
}

static int
vertex_of (const Platform *platform, TuttiGraph *graph, int junction)
{
  return tutti_graph_vertex (graph, "%d", root_of (platform, junction));
}

static TuttiGraph *
make_graph (const Platform *platform, GError **error)
{
  g_autoptr (TuttiGraph) graph = tutti_graph_new (platform->n_hosts);

  for (int i = 0; i < (int) platform->junctions->len; i++)
    if (junction_at (platform, i)->is_host)
      vertex_of (platform, graph, i);
  for (guint i = 0; i < platform->links->len; i++) {
    const PlatformLink *link = platform->links->pdata[i];
    for (const int *start = link->starts; start < link->starts + 2; start++) {
      if (*start < 0)
        continue;
      const int from = vertex_of (platform, graph, *start);
      const int to = vertex_of (platform, graph, *start + 1);
      if (from == to)
        return tutti_refuse_null (error,
                                  "its routes join both ends of a link, so they form no graph; "
                                  "make the links SPLITDUPLEX, or give routes of one link each");
      tutti_graph_add_edge (
          graph, (TuttiEdge){ from, to, { .bandwidth = link->bandwidth }, link->latency });
    }
  }
  tutti_graph_index (graph);
  return g_steal_pointer (&graph);
}

static gboolean
put_platform (TuttiImport *import, Platform *platform, const xmlNode *root, GError **error)
{
  TuttiLinkList list;

  if (!read_zone (platform, root, error))
    return FALSE;
  if (platform->n_hosts == 0)
    return tutti_refuse (error, "this SimGrid platform has no hosts");
  g_ptr_array_sort (platform->routes, compare_lengths);
  for (guint i = 0; i < platform->routes->len; i++)
    if (!read_route (platform, platform->routes->pdata[i], error))
      return tutti_fail_at (error, "line %ld: ", xmlGetLineNo (platform->routes->pdata[i]));

  g_autoptr (TuttiGraph) graph = make_graph (platform, error);
  if (graph == NULL ||
      !tutti_link_list_start (&list, graph->n_devices, graph->n_vertices - graph->n_devices, error))
    return FALSE;
  tutti_link_list_add_graph (&list, graph);
  tutti_import_put_graph (import, &list, 1);
  tutti_import_remark (import, "a SimGrid platform: %d hosts, %u links, %u routes",
                       platform->n_hosts, platform->links->len, platform->routes->len);
  tutti_import_remark (import,
                       "its hosts become devices in the file's order, without their speeds, "
                       "and messages take the shortest paths");
  if (platform->n_shared > 0)
    tutti_import_remark (import, "%d SHARED links get their bandwidth in each direction",
                         platform->n_shared);
  return tutti_link_list_check (&list, error);
}

gboolean
tutti_import_platform (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (xmlDoc) document = tutti_xml_parse (text, error);
  g_autoptr (GArray) junctions = g_array_new (FALSE, FALSE, sizeof (Junction));
  g_autoptr (GHashTable) named = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GPtrArray) links = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GHashTable) link_of = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GPtrArray) routes = g_ptr_array_new ();
  Platform platform = { junctions, named, links, link_of, .routes = routes };

  return document != NULL &&
         put_platform (import, &platform, xmlDocGetRootElement (document), error);
}
