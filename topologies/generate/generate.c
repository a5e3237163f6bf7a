#include "topologies/generate/generate.h"

#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/pattern.h"
#include "topologies/description/link-list.h"

enum { MAX_SIZES = 12, MAX_TIERS = MAX_SIZES + 1 };

typedef struct {
  int n_sizes, sizes[MAX_SIZES], per_switch;
  double bandwidths[MAX_TIERS], latencies[MAX_TIERS];
  int n_tiers_given, n_tiers_used;
  TuttiLinkList list;
  int devices_per_node;
} Generator;

static void
join_at (Generator *generator, int a, int b, int tier, double times)
{
  generator->n_tiers_used = MAX (generator->n_tiers_used, tier + 1);
  tutti_link_list_add (&generator->list, a, b, times * generator->bandwidths[tier],
                       generator->latencies[tier]);
}

static void
join (Generator *generator, int a, int b, int tier)
{
  join_at (generator, a, b, tier, 1);
}

/* Routers are the devices themselves, or else switches with devices of their own. */
static gboolean
add_routers (Generator *generator, double n_routers, GError **error)
{
  const int each = generator->per_switch;

  if (!tutti_link_list_start (&generator->list, n_routers * MAX (each, 1), each > 0 ? n_routers : 0,
                              error))
    return FALSE;
  for (int device = 0; each > 0 && device < generator->list.n_devices; device++)
    join (generator, device, generator->list.n_devices + device / each, 0);
  generator->devices_per_node = MAX (each, 1);
  return TRUE;
}

static void
join_routers (Generator *generator, int a, int b, int tier)
{
  const int first = generator->per_switch > 0 ? generator->list.n_devices : 0;

  join (generator, first + a, first + b, tier + (generator->per_switch > 0));
}

typedef enum { LINE, RING, COMPLETE } Dimension;

/* The first coordinate changes fastest with a router's number. */
static gboolean
make_grid (Generator *generator, Dimension dimension, GError **error)
{
  double n_routers = 1;

  for (int i = 0; i < generator->n_sizes; i++)
    n_routers *= generator->sizes[i];
  if (!add_routers (generator, n_routers, error))
    return FALSE;
  for (int router = 0; router < (int) n_routers; router++) {
    for (int i = 0, stride = 1; i < generator->n_sizes; stride *= generator->sizes[i++]) {
      const int size = generator->sizes[i], at = router / stride % size;
      for (int next = at + 1; next < (dimension == COMPLETE ? size : MIN (at + 2, size)); next++)
        join_routers (generator, router, router + (next - at) * stride, i);
      if (dimension == RING && size > 2 && at == size - 1)
        join_routers (generator, router, router - at * stride, i);
    }
  }
  return TRUE;
}

static gboolean
make_torus (Generator *generator, GError **error)
{
  return make_grid (generator, RING, error);
}

static gboolean
make_mesh (Generator *generator, GError **error)
{
  return make_grid (generator, LINE, error);
}

static gboolean
make_hyperx (Generator *generator, GError **error)
{
  return make_grid (generator, COMPLETE, error);
}

static gboolean
make_hypercube (Generator *generator, GError **error)
{
  if (generator->sizes[0] > MAX_SIZES)
    return tutti_refuse (error, "give the number of dimensions, which is at most %d", MAX_SIZES);
  generator->n_sizes = generator->sizes[0];
  for (int i = 0; i < generator->n_sizes; i++)
    generator->sizes[i] = 2;
  return make_grid (generator, LINE, error);
}

/* Each pair of groups has one link. A group's ports lead to the others in the order of those. */
static gboolean
make_dragonfly (Generator *generator, GError **error)
{
  const int size = generator->sizes[0], ports = generator->sizes[1], n_groups = size * ports + 1;

  if (!add_routers (generator, (double) size * n_groups, error))
    return FALSE;
  for (int group = 0; group < n_groups; group++) {
    for (int a = 0; a < size; a++)
      for (int b = a + 1; b < size; b++)
        join_routers (generator, group * size + a, group * size + b, 0);
    for (int other = group + 1; other < n_groups; other++)
      join_routers (generator, group * size + (other - 1) / ports, other * size + group / ports, 1);
  }
  return TRUE;
}

static gboolean
make_two_tiers (Generator *generator, GError **error)
{
  const int n_leaves = generator->sizes[0], each = generator->sizes[1];
  const int n_spines = generator->sizes[2], first = n_leaves * each;

  if (!tutti_link_list_start (&generator->list, first, n_leaves + n_spines, error))
    return FALSE;
  for (int leaf = 0; leaf < n_leaves; leaf++) {
    for (int i = 0; i < each; i++)
      join (generator, leaf * each + i, first + leaf, 0);
    for (int spine = 0; spine < n_spines; spine++)
      join (generator, first + leaf, first + n_leaves + spine, 1);
  }
  generator->devices_per_node = each;
  return TRUE;
}

/* Three tiers of switches with k ports: k pods of k / 2 leaves and as many above those. */
static gboolean
make_fat_tree (Generator *generator, GError **error)
{
  const int k = generator->sizes[0], half = k / 2, n_leaves = k * half;

  if (generator->n_sizes == 3)
    return make_two_tiers (generator, error);
  if (generator->n_sizes != 1 || k % 2 != 0)
    return tutti_refuse (error, "give an even number of ports, or LEAVESxDEVICESxSPINES");
  if (!tutti_link_list_start (&generator->list, (double) n_leaves * half,
                              2.0 * n_leaves + half * half, error))
    return FALSE;

  const int leaves = generator->list.n_devices, middle = leaves + n_leaves, top = middle + n_leaves;
  for (int leaf = 0; leaf < n_leaves; leaf++) {
    for (int port = 0; port < half; port++) {
      join (generator, leaf * half + port, leaves + leaf, 0);
      join (generator, leaves + leaf, middle + leaf - leaf % half + port, 1);
      join (generator, middle + leaf, top + leaf % half * half + port, 2);
    }
  }
  generator->devices_per_node = half;
  return TRUE;
}

/* A switch in each node, a leaf for each rail, and spines that share a leaf's uplinks equally. */
static gboolean
make_rails (Generator *generator, GError **error)
{
  const int nodes = generator->sizes[0], rails = generator->sizes[1];
  const int n_spines = generator->n_sizes > 2 ? generator->sizes[2] : 1;
  const int first = nodes * rails, leaves = first + nodes;

  if (!tutti_link_list_start (&generator->list, first, nodes + rails + n_spines, error))
    return FALSE;
  for (int device = 0; device < first; device++) {
    join (generator, device, first + device / rails, 0);
    join (generator, device, leaves + device % rails, 1);
  }
  for (int rail = 0; rail < rails; rail++)
    for (int spine = 0; spine < n_spines; spine++)
      join_at (generator, leaves + rail, leaves + rails + spine, 2, (double) nodes / n_spines);
  generator->devices_per_node = rails;
  return TRUE;
}

static const char *const names[] = {
  "torus", "mesh", "hypercube", "hyperx", "dragonfly", "fat-tree", "rails", NULL,
};

static const struct {
  gboolean (*make) (Generator *generator, GError **error);
  int min_sizes, max_sizes;
  gboolean has_routers;
  const char *example, *bandwidths;
} kinds[] = {
  { make_torus, 1, MAX_SIZES, TRUE, "4x4x4", "25GB/s" },
  { make_mesh, 1, MAX_SIZES, TRUE, "5x5", "25GB/s" },
  { make_hypercube, 1, 1, TRUE, "5, the number of dimensions", "25GB/s" },
  { make_hyperx, 1, MAX_SIZES, TRUE, "4x4", "25GB/s" },
  { make_dragonfly, 2, 2, TRUE, "4x2, a group's routers and each one's global links", "25GB/s" },
  { make_fat_tree, 1, 3, FALSE, "4, a switch's ports, or LEAVESxDEVICESxSPINES", "25GB/s" },
  { make_rails, 2, 3, FALSE, "4x8, the nodes and their devices", "450GB/s,50GB/s" },
};
G_STATIC_ASSERT (G_N_ELEMENTS (kinds) == G_N_ELEMENTS (names) - 1);

static gboolean
read_sizes (Generator *generator, int kind, const char *text, GError **error)
{
  g_auto (GStrv) words =
      g_regex_split_simple ("[xX*,]|×", text != NULL ? text : "", G_REGEX_RAW, 0);
  const int n = (int) g_strv_length (words);
  gboolean are_valid = n >= kinds[kind].min_sizes && n <= kinds[kind].max_sizes;

  for (int i = 0; i < n && are_valid; i++) {
    gint64 size = 0;
    are_valid = g_ascii_string_to_signed (g_strstrip (words[i]), 10, 1, TUTTI_MAX_GRAPH_DEVICES,
                                          &size, NULL);
    generator->sizes[generator->n_sizes++] = (int) size;
  }
  return are_valid || tutti_refuse (error, "give its sizes, each from 1 to %d, as in %s",
                                    TUTTI_MAX_GRAPH_DEVICES, kinds[kind].example);
}

/* The last value also holds for all further tiers. Returns: how many there are, or 0. */
static int
read_tiers (const char *text, TuttiUnit unit, double *values, GError **error)
{
  g_auto (GStrv) words = tutti_text_words (text, ",");
  const int n = (int) g_strv_length (words);

  if (n == 0 || n > MAX_TIERS)
    return tutti_refuse (error, "give 1 to %d values, with commas between them", MAX_TIERS);
  for (int tier = 0; tier < MAX_TIERS; tier++) {
    if (!tutti_quantity_parse (words[MIN (tier, n - 1)], unit, &values[tier], error))
      return 0;
  }
  return n;
}

static gboolean
read_links (Generator *generator, int kind, const TuttiGeneratorSpec *spec, GError **error)
{
  const int n_rates =
      read_tiers (spec->bandwidths != NULL ? spec->bandwidths : kinds[kind].bandwidths,
                  TUTTI_BYTES_PER_SECOND, generator->bandwidths, error);
  if (n_rates == 0)
    return tutti_fail_at (error, "--bandwidth: ");

  const int n_times = read_tiers (spec->latencies != NULL ? spec->latencies : "1us", TUTTI_SECONDS,
                                  generator->latencies, error);
  generator->n_tiers_given = MAX (n_rates, n_times);
  return n_times > 0 || tutti_fail_at (error, "--latency: ");
}

static gboolean
generate (Generator *generator, int kind, const TuttiGeneratorSpec *spec, GError **error)
{
  if (spec->per_switch > 0 && !kinds[kind].has_routers)
    return tutti_refuse (error, "its sizes give the devices of a switch, so drop --per-switch");
  if (!read_sizes (generator, kind, spec->sizes, error) ||
      !read_links (generator, kind, spec, error) || !kinds[kind].make (generator, error) ||
      !tutti_link_list_check (&generator->list, error))
    return FALSE;
  return generator->n_tiers_given <= MAX (generator->n_tiers_used, 1) ||
         tutti_refuse (error, "%d bandwidths or latencies are given, but its tiers of links are %d",
                       generator->n_tiers_given, generator->n_tiers_used);
}

cJSON *
tutti_generate (const TuttiGeneratorSpec *spec, GError **error)
{
  const int kind = tutti_names_find (names, spec->kind != NULL ? spec->kind : "", "network", error);
  Generator generator = { .per_switch = spec->per_switch };

  if (kind < 0)
    return NULL;

  const gboolean is_made = generate (&generator, kind, spec, error);
  g_autoptr (cJSON) graph = tutti_link_list_finish (&generator.list, generator.devices_per_node);
  if (!is_made)
    return tutti_fail_at_null (error, "%s: ", names[kind]);

  g_autofree char *name = g_strdup_printf ("%s-%s", names[kind], spec->sizes);
  cJSON *json = cJSON_CreateObject ();
  cJSON_AddNumberToObject (json, "version", 1);
  cJSON_AddStringToObject (json, "name", name);
  cJSON_AddItemToObject (json, "graph", g_steal_pointer (&graph));
  return json;
}
