#include "sim/tenants/traffic.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

#include <stdlib.h>

/* The sends of one loop at one depth of its dependencies are taken to run together. */
typedef struct {
  uint32_t depth;
  int to, lane, channel;
  double bytes;
} OutgoingSend;

typedef struct {
  const TuttiCluster *cluster;
  const TuttiTenant *tenant;
  GHashTable *loads;
  TUTTI_LIST (OutgoingSend) sends;
  TUTTI_LIST (uint32_t) depths;
  double n_ops;
  uint64_t n_loops; /* of the last schedule that was followed to its end */
  double repeats;   /* its bytes over those of its first loop */
  GError **error;
} Tracer;

/* One rank's part in the call. */
typedef struct {
  const TuttiRecipe *recipe;
  TuttiSchedule *schedule;
  int device;
} Sender;

static double
bytes_of (const Sender *sender, const TuttiOp *op)
{
  return (double) op->count *
         (double) tutti_dtype_size (tutti_schedule_call (sender->schedule)->dtype) /
         (double) MAX (tutti_schedule_writer (sender->schedule)->subdivision, 1);
}

/* Adds the sends that leave the domain, with depths after those of earlier loops. */
static void
list_sends (Tracer *tracer, const Sender *sender, const TuttiLoop *loop, double repeats)
{
  const TuttiTransferOverhead *extra = &sender->recipe->costs.between;
  const uint32_t first = tracer->sends.length > 0
                             ? tracer->sends.items[tracer->sends.length - 1].depth + loop->n_ops
                             : 0;

  tutti_list_reserve (tracer->depths, loop->n_ops);
  for (uint32_t i = 0; i < loop->n_ops; i++) {
    const TuttiOp *op = &loop->ops[i];
    uint32_t depth = 0;

    for (uint32_t k = 0; k < op->n_needs; k++)
      if (op->needs[k] >= loop->ops->id)
        depth = MAX (depth, tracer->depths.items[op->needs[k] - loop->ops->id]);
    tracer->depths.items[i] = depth + tutti_op_is_transfer (op);
    if (op->kind != TUTTI_OP_SEND || op->count == 0)
      continue;

    const int to = sender->recipe->team->devices[op->peer];
    const double bytes = bytes_of (sender, op);
    const gboolean has_channels = tutti_transfer_rate (extra, bytes) > 0;
    if (!tutti_shares_domain (tracer->cluster, sender->device, to))
      *tutti_list_push (tracer->sends) =
          (OutgoingSend){ first + depth, to, op->lane,
                          has_channels ? (int) (op->tag >> TUTTI_CHANNEL_SHIFT) : 0,
                          repeats * bytes * tutti_op_steps (op) * (1 + extra->overhead) };
  }
}

static int
compare_sends (const void *left, const void *right)
{
  const OutgoingSend *a = left, *b = right;

  return a->depth != b->depth ? TUTTI_COMPARE (a->depth, b->depth)
         : a->to != b->to     ? TUTTI_COMPARE (a->to, b->to)
         : a->lane != b->lane ? TUTTI_COMPARE (a->lane, b->lane)
                              : TUTTI_COMPARE (a->channel, b->channel);
}

static gboolean
load_route (Tracer *tracer, int from, const OutgoingSend *send, double flows)
{
  const TuttiLinkClass least =
      tracer->cluster->faults != NULL ? TUTTI_LINK_NIC : TUTTI_LINK_LEAF_UPLINK;
  TuttiRoute route;

  tutti_route (tracer->cluster, from, send->to, send->lane, &route);
  if (tutti_route_failure (&route) != NULL) {
    g_autofree char *name = tutti_link_describe (tracer->cluster, tutti_route_failure (&route)->id);
    return tutti_refuse (
        tracer->error, "device %d cannot reach device %d: there is no way round a failed link (%s)",
        from, send->to, name);
  }
  for (const TuttiLink *link = route.links; link < route.links + route.n_links; link++) {
    if (link->class < least)
      continue;

    TuttiLinkLoad *load = g_hash_table_lookup (tracer->loads, &link->id);
    if (load == NULL)
      g_hash_table_add (tracer->loads,
                        load = g_memdup2 (&(TuttiLinkLoad){ .link = link->id }, sizeof *load));
    load->seconds += send->bytes / link->bandwidth;
    load->flows += flows;
  }
  return TRUE;
}

static double
sum_sends (const Tracer *tracer)
{
  double total = 0;

  for (size_t i = 0; i < tracer->sends.length; i++)
    total += tracer->sends.items[i].bytes;
  return total;
}

/* A connection counts as a flow for the share of the sender's bytes that go at its depth. */
static gboolean
load_routes (Tracer *tracer, int from)
{
  OutgoingSend *sends = tracer->sends.items;
  const size_t n = tracer->sends.length;
  const double total = sum_sends (tracer);

  if (n > 0)
    qsort (sends, n, sizeof *sends, compare_sends);
  for (size_t first = 0, end = 0; first < n; first = end) {
    double together = 0;
    for (; end < n && sends[end].depth == sends[first].depth; end++)
      together += sends[end].bytes;
    for (size_t i = first; i < end; i++) {
      if (i + 1 < end && compare_sends (&sends[i], &sends[i + 1]) == 0)
        sends[i + 1].bytes += sends[i].bytes;
      else if (!load_route (tracer, from, &sends[i], together / total))
        return FALSE;
    }
  }
  return TRUE;
}

/* Where loops repeat, the first stands for all, once one sender has shown for how many. */
static gboolean
trace_sender (Tracer *tracer, const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiSymmetry symmetry = tutti_folding_symmetry (recipe, call);
  const TuttiReducedForm shortest = { .evens = TRUE, .ring_steps = 1, .merges_evenly = TRUE };
  const gboolean is_reduced = symmetry.can_even && !tutti_operator_has_root (call->op);
  g_autoptr (TuttiSchedule) schedule =
      tutti_recipe_reduced_schedule (recipe, call, is_reduced ? &shortest : NULL);
  const Sender sender = { recipe, schedule, recipe->team->devices[call->rank] };
  const uint64_t n_loops = tutti_schedule_writer (schedule)->n_loops;
  const gboolean repeats = symmetry.loops_repeat && n_loops > 0 && n_loops == tracer->n_loops;
  double in_first = 0;

  tracer->sends.length = 0;
  for (uint64_t i = 0; i < (repeats ? 1 : n_loops); i++) {
    const TuttiLoop *loop = tutti_schedule_loop (schedule, i, tracer->error);
    if (loop == NULL)
      return FALSE;
    if ((tracer->n_ops += loop->n_ops) > TUTTI_MAX_TRACED_OPS)
      return tutti_refuse (tracer->error,
                           "its %s is too large to share the fabric: it has over %.0f million "
                           "operations; use fewer ranks",
                           tutti_operator_names[call->op], TUTTI_MAX_TRACED_OPS / 1e6);
    list_sends (tracer, &sender, loop, repeats ? tracer->repeats : 1);
    in_first = i == 0 ? sum_sends (tracer) : in_first;
  }
  if (!repeats && in_first > 0) {
    tracer->n_loops = n_loops;
    tracer->repeats = sum_sends (tracer) / in_first;
  }
  return load_routes (tracer, sender.device);
}

static gboolean
trace_team (Tracer *tracer, int program, TuttiShape shape, int sibling, const TuttiCalls *calls)
{
  const TuttiTenant *tenant = tracer->tenant;
  g_autofree int *devices = g_new (int, shape.size);

  for (int i = 0; i < shape.size; i++)
    devices[i] = tenant->devices[tutti_shape_device (shape, sibling, i)];

  g_autoptr (TuttiTeam) team = tutti_team_new (tracer->cluster, devices, shape.size);
  g_autoptr (TuttiRecipe) recipe = NULL;
  const gboolean uses_fabric = tutti_team_spans_domains (team);
  for (int i = 0; uses_fabric && i < shape.size; i++) {
    if (tutti_workload_program_of (tenant->workload, tutti_shape_device (shape, sibling, i)) !=
        program)
      continue;

    const TuttiCall call = tutti_calls_get (calls, i);
    if (recipe == NULL)
      recipe = tutti_setup_recipe (&tenant->setup, team, &call, tracer->error);
    if (recipe == NULL || !trace_sender (tracer, recipe, &call))
      return FALSE;
  }
  return TRUE;
}

static gboolean
trace_call (Tracer *tracer, int program, const TuttiRequest *request)
{
  const int n_teams = tracer->tenant->workload->n_ranks / request->shape.size;
  g_autoptr (TuttiCalls) calls = tutti_calls_new (request, request->shape.size, tracer->error);

  for (int sibling = 0; calls != NULL && sibling < n_teams; sibling++)
    if (!trace_team (tracer, program, request->shape, sibling, calls))
      return FALSE;
  return calls != NULL;
}

static gboolean
trace_send (Tracer *tracer, int program, const TuttiAction *action)
{
  const TuttiTenant *tenant = tracer->tenant;
  const TuttiWorkload *workload = tenant->workload;
  const TuttiCall call = tutti_workload_message (workload, action, &(TuttiBlock){ 0 });

  for (int rank = 0; rank < workload->n_ranks; rank++) {
    if (tutti_workload_program_of (workload, rank) != program)
      continue;

    const int ends[] = { tenant->devices[rank],
                         tenant->devices[tutti_workload_peer_of (workload, action, rank)] };
    g_autoptr (TuttiTeam) team = tutti_team_new (tracer->cluster, ends, 2);
    g_autoptr (TuttiRecipe) recipe =
        tutti_setup_recipe (&tenant->setup, team, &call, tracer->error);
    if (recipe == NULL || !trace_sender (tracer, recipe, &call))
      return FALSE;
  }
  return TRUE;
}

static guint
hash_link (const void *link)
{
  return (guint) tutti_mix (0, *(const uint64_t *) link);
}

GArray *
tutti_traffic_find (const TuttiCluster *cluster, const TuttiTenant *tenant, int program,
                    const TuttiAction *action, GError **error)
{
  g_autoptr (GHashTable) loads = g_hash_table_new_full (hash_link, g_int64_equal, g_free, NULL);
  Tracer tracer = { cluster, tenant, loads, .error = error };
  const gboolean is_traced =
      action->kind == TUTTI_ACTION_SEND
          ? trace_send (&tracer, program, action)
          : trace_call (&tracer, program, &tenant->workload->calls.items[action->call].request);
  GHashTableIter each;
  void *load;

  g_free (tracer.sends.items);
  g_free (tracer.depths.items);
  if (!is_traced)
    return NULL;

  GArray *list = g_array_new (FALSE, FALSE, sizeof (TuttiLinkLoad));
  g_hash_table_iter_init (&each, loads);
  while (g_hash_table_iter_next (&each, &load, NULL))
    g_array_append_vals (list, load, 1);
  return list;
}
