#include "base/core/arena.h"
#include "base/core/arith.h"
#include "sim/explain/explain-private.h"

/* Times this close, relative to their size, differ only by rounding. */
#define ROUNDING 1e-14

const char *const tutti_cause_names[] = {
  "launch",   "issuing", "latency", "wire",  "sharing", "queued",
  "receiver", "reduce",  "copy",    "fence", NULL,
};

struct TuttiExplainer {
  TuttiArena arena;
  const TuttiLeg **latest; /* by device: what its next operation follows from */
  GHashTable *under_way;   /* by operation: its last leg so far */
  const TuttiLeg *last;
  GArray *links; /* of TuttiLinkUse */
};

TuttiExplainer *
tutti_explainer_new (const TuttiCluster *cluster)
{
  TuttiExplainer *explainer = g_new (TuttiExplainer, 1);

  *explainer = (TuttiExplainer){ .latest = g_new0 (const TuttiLeg *, tutti_cluster_size (cluster)),
                                 .under_way = g_hash_table_new (NULL, NULL),
                                 .links = g_array_new (FALSE, FALSE, sizeof (TuttiLinkUse)) };
  return explainer;
}

void
tutti_explainer_free (TuttiExplainer *explainer)
{
  g_array_unref (explainer->links);
  g_hash_table_unref (explainer->under_way);
  g_free (explainer->latest);
  tutti_arena_clear (&explainer->arena);
  g_free (explainer);
}

static double
end_of (const TuttiLeg *leg)
{
  return leg != NULL ? leg->end : 0;
}

static TuttiLeg
leg_of (const TuttiLeg *before, int device, const TuttiOp *op)
{
  return (TuttiLeg){ .before = before,
                     .label = op->label,
                     .id = op->id,
                     .device = device,
                     .next_device = device,
                     .kind = op->kind };
}

/* Keeps @leg as spent on @cause until @end, unless that is no time, and moves it on. */
static void
extend (TuttiExplainer *explainer, TuttiLeg *leg, TuttiCause cause, double end)
{
  if (end <= end_of (leg->before) * (1 + ROUNDING))
    return;
  /* The schedule, and a plug-in's labels with it, may be gone before the explanation. */
  leg->label = g_intern_string (leg->label);
  leg->cause = cause;
  leg->end = end;
  leg->before = tutti_arena_copy (&explainer->arena, leg, sizeof *leg);
  if (end > end_of (explainer->last))
    explainer->last = leg->before;
}

void
tutti_explainer_launch (TuttiExplainer *explainer, int device, double end)
{
  TuttiLeg leg = { .label = "launch", .device = device, .next_device = device };

  extend (explainer, &leg, TUTTI_CAUSE_LAUNCH, end);
  explainer->latest[device] = leg.before;
}

void
tutti_explainer_start (TuttiExplainer *explainer, int device, const TuttiOp *op, double now)
{
  TuttiLeg leg = leg_of (explainer->latest[device], device, op);

  extend (explainer, &leg, TUTTI_CAUSE_ISSUING, now);
  explainer->latest[device] = leg.before;
  g_hash_table_insert (explainer->under_way, (gpointer) op, (gpointer) leg.before);
}

void
tutti_explainer_arrive (TuttiExplainer *explainer, const TuttiPassage *passage, double now)
{
  TuttiLeg leg = leg_of (g_hash_table_lookup (explainer->under_way, passage->send), passage->from,
                         passage->send);
  const double on_wire = MIN (passage->departure + passage->latency, now);

  leg.next_device = passage->to;
  extend (explainer, &leg, TUTTI_CAUSE_RECEIVER, passage->allowed);
  extend (explainer, &leg, TUTTI_CAUSE_LATENCY,
          MIN (end_of (leg.before) + passage->latency, on_wire));
  extend (explainer, &leg, TUTTI_CAUSE_QUEUED, on_wire);
  extend (explainer, &leg, TUTTI_CAUSE_WIRE, MIN (on_wire + passage->seconds_alone, now));
  extend (explainer, &leg, TUTTI_CAUSE_SHARING, now);
  g_hash_table_insert (explainer->under_way, (gpointer) passage->send, (gpointer) leg.before);
  if (passage->recv != NULL)
    g_hash_table_insert (explainer->under_way, (gpointer) passage->recv, (gpointer) leg.before);
}

void
tutti_explainer_complete (TuttiExplainer *explainer, int device, const TuttiOp *op,
                          gboolean is_awaited, double now)
{
  TuttiLeg leg = leg_of (g_hash_table_lookup (explainer->under_way, op), device, op);

  if (op->kind == TUTTI_OP_FENCE)
    extend (explainer, &leg, op->launch != TUTTI_NO_LAUNCH ? TUTTI_CAUSE_LAUNCH : TUTTI_CAUSE_FENCE,
            now);
  else if (op->kind == TUTTI_OP_COPY)
    extend (explainer, &leg, TUTTI_CAUSE_COPY, now);
  else if (op->kind != TUTTI_OP_SEND && op->kind != TUTTI_OP_RECV)
    extend (explainer, &leg, TUTTI_CAUSE_REDUCE, now);
  g_hash_table_remove (explainer->under_way, op);
  if (is_awaited)
    explainer->latest[device] = leg.before;
}

void
tutti_explainer_add_link (TuttiExplainer *explainer, TuttiLinkUse use)
{
  g_array_append_val (explainer->links, use);
}

static int
busiest_first (gconstpointer left, gconstpointer right)
{
  const TuttiLinkUse *a = left, *b = right;
  /* Symmetric links differ in the last bits of their sums. */
  const int order = TUTTI_COMPARE ((float) b->busy, (float) a->busy);

  return order != 0 ? order : TUTTI_COMPARE (a->link.id, b->link.id);
}

TuttiExplanation
tutti_explainer_finish (const TuttiExplainer *explainer)
{
  TuttiExplanation explanation = { .links = g_array_ref (explainer->links) };

  tutti_explain_path (explainer->last, &explanation);
  g_array_sort (explanation.links, busiest_first);
  for (guint i = 0; i < explanation.links->len; i++) {
    const TuttiLinkUse *use = &g_array_index (explanation.links, TuttiLinkUse, i);
    TuttiClassUse *class = &explanation.classes[use->link.class];
    class->bytes += use->bytes;
    class->mean_busy += (use->busy - class->mean_busy) / ++class->n_links;
    class->most_busy = MAX (class->most_busy, use->busy);
  }
  return explanation;
}

void
tutti_explanation_clear (TuttiExplanation *explanation)
{
  g_clear_pointer (&explanation->path, g_array_unref);
  g_clear_pointer (&explanation->links, g_array_unref);
}
