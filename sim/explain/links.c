/* Lays the traffic between devices on to the links of its routes. */
#include "sim/explain/explain-private.h"

G_STATIC_ASSERT (offsetof (TuttiLinkUse, link.id) == 0);

static void
add_traffic (GHashTable *uses, const TuttiCluster *cluster, const TuttiPairTraffic *traffic,
             double seconds)
{
  TuttiRoute route;

  tutti_route (cluster, traffic->from, traffic->to, traffic->lane, &route);
  for (const TuttiLink *link = route.links; link < route.links + route.n_links; link++) {
    TuttiLinkUse *use = g_hash_table_lookup (uses, &link->id);
    if (use == NULL) {
      use = g_new (TuttiLinkUse, 1);
      *use = (TuttiLinkUse){ .link = *link };
      g_hash_table_add (uses, use);
    }
    use->bytes += traffic->bytes;
    use->busy += traffic->work / link->bandwidth / seconds;
  }
}

static int
busiest_first (gconstpointer left, gconstpointer right)
{
  const TuttiLinkUse *a = left, *b = right;
  /* Like links differ in the last bits of their sums. */
  const float a_busy = (float) a->busy, b_busy = (float) b->busy;

  if (a_busy != b_busy)
    return a_busy > b_busy ? -1 : 1;
  return (a->link.id > b->link.id) - (a->link.id < b->link.id);
}

void
tutti_explain_links (const TuttiCluster *cluster, const GPtrArray *traffic, double seconds,
                     TuttiExplanation *explanation)
{
  g_autoptr (GHashTable) uses =
      g_hash_table_new_full (tutti_explain_hash, g_int64_equal, g_free, NULL);
  GArray *links = explanation->links = g_array_new (FALSE, FALSE, sizeof (TuttiLinkUse));
  GHashTableIter iterator;
  gpointer found;

  for (guint i = 0; i < traffic->len; i++)
    if (((const TuttiPairTraffic *) traffic->pdata[i])->bytes > 0)
      add_traffic (uses, cluster, traffic->pdata[i], seconds);
  g_hash_table_iter_init (&iterator, uses);
  while (g_hash_table_iter_next (&iterator, &found, NULL))
    g_array_append_vals (links, found, 1);
  g_array_sort (links, busiest_first);

  for (guint i = 0; i < links->len; i++) {
    const TuttiLinkUse *use = &g_array_index (links, TuttiLinkUse, i);
    TuttiClassUse *class = &explanation->classes[use->link.class];
    class->bytes += use->bytes;
    class->mean_busy += (use->busy - class->mean_busy) / ++class->n_links;
    class->most_busy = MAX (class->most_busy, use->busy);
  }
}
