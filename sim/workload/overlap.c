/* Both calls start together, and the shorter is repeated. The one that ends first was slowed all
 * its time, and the other for just as long, which gives both speeds. */
#include "sim/workload/overlap.h"

#include "sim/budgets.h"
#include "sim/fold/map.h"
#include "sim/predict/pass.h"
#include "topologies/network/tiers.h"

/* A call that queues behind the other's long messages all but stands still. */
#define MIN_SPEED 0.01

enum { MAX_REPEATS = 16 };

typedef struct {
  const TuttiJob *job;
  TuttiFolding folding;
  uint32_t first_context;
  int n_repeats;
  double ended;
} Side;

/* One stand-in's part in a side. */
typedef struct {
  Side *side;
  TuttiSimTask task;
  int n_started;
} Part;

static void
run_again (TuttiWorld *world, void *data)
{
  Part *part = data;

  part->side->ended = tutti_world_now (world);
  if (part->n_started == part->side->n_repeats)
    return;
  part->task.context = part->side->first_context + part->n_started++;
  tutti_world_start (world, &part->task);
}

static void
start_part (TuttiWorld *world, Side *side, int device, TuttiSchedule *schedule, Part *part)
{
  const TuttiJob *job = side->job;
  int sibling, rank;

  tutti_shape_locate (job->request.shape, device, &sibling, &rank);
  *part = (Part){ side, .task = tutti_sim_task_of (job->recipes[sibling], job->teams[sibling],
                                                   schedule, FALSE) };
  part->task.done = run_again;
  part->task.data = part;
  run_again (world, part);
}

static gboolean
run_sides (const TuttiFoldMap *map, Side *sides, int n_sides, TuttiOutcome *outcome, GError **error)
{
  const TuttiWorldOptions options = { .slack = TUTTI_OVERLAP_SLACK, .fold = map };
  const int n_devices = tutti_fold_count (map), n_parts = n_sides * n_devices;
  g_autofree Part *parts = g_new (Part, n_parts);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);

  for (int i = 0; i < n_sides; i++) {
    for (int k = 0; k < n_devices; k++)
      g_ptr_array_add (schedules, tutti_folding_schedule (&sides[i].folding, sides[i].job,
                                                          tutti_fold_device (map, k)));
    if (!tutti_folding_lower (&sides[i].folding, map, sides[i].job,
                              (TuttiSchedule **) schedules->pdata + schedules->len - n_devices,
                              error))
      return FALSE;
  }

  g_autoptr (TuttiWorld) world = tutti_world_new (map->cluster, &options);
  for (int i = 0; i < n_parts; i++)
    start_part (world, &sides[i / n_devices], tutti_fold_device (map, i % n_devices),
                schedules->pdata[i], &parts[i]);
  return tutti_world_run (world, outcome, error);
}

static double
count_own_ops (const TuttiJob *job, const TuttiFolding *folding, int device)
{
  g_autoptr (TuttiSchedule) schedule = tutti_folding_schedule (folding, job, device);
  const uint64_t n_loops = tutti_schedule_writer (schedule)->n_loops;
  const TuttiLoop *loop = n_loops > 0 ? tutti_schedule_loop (schedule, 0, NULL) : NULL;

  return (loop != NULL ? loop->n_ops + 1.0 : 1.0) * (double) n_loops;
}

/* Judges by the first loop at both ends of the first domain. A group at its end may reach into the
 * next, and then has more to do. */
double
tutti_job_count_ops (const TuttiJob *job, const TuttiFolding *folding, const TuttiFoldMap *map)
{
  const int last = tutti_domain_size (job->cluster) - 1;

  return fmax (count_own_ops (job, folding, 0), count_own_ops (job, folding, last)) *
         tutti_fold_count (map);
}

static void
sum_link_use (const TuttiTiming *const timings[2], TuttiSlowdown slowdowns[2])
{
  double most = 1;

  for (int class = 0; class < TUTTI_N_LINK_CLASSES; class ++)
    most = MAX (most, timings[0]->alone.link_use[class] + timings[1]->alone.link_use[class]);
  slowdowns[0] = slowdowns[1] = (TuttiSlowdown){ most, TUTTI_PAIRED_CALLS | TUTTI_SUMMED_LINK_USE };
}

static gboolean
measure_speeds (const TuttiFoldMap *map, Side sides[2], const double n_ops[2], double speeds[2],
                GError **error)
{
  double alone[2];
  TuttiOutcome outcome;

  for (int i = 0; i < 2; i++) {
    if (!run_sides (map, &sides[i], 1, &outcome, error))
      return FALSE;
    alone[i] = outcome.seconds;
  }
  for (int i = 0; i < 2; i++) {
    const double wanted = MIN (round (alone[1 - i] / alone[i]), TUTTI_QUICK_FOLD_BUDGET / n_ops[i]);
    sides[i].n_repeats = (int) CLAMP (wanted, 1, MAX_REPEATS);
  }
  for (int i = 0; i < 2; i++) {
    if (sides[i].n_repeats > 1 && !run_sides (map, &sides[i], 1, &outcome, error))
      return FALSE;
    alone[i] = sides[i].ended;
  }
  if (!run_sides (map, sides, 2, &outcome, error))
    return FALSE;

  const double together = MIN (sides[0].ended, sides[1].ended);
  for (int i = 0; i < 2; i++)
    speeds[i] = CLAMP (1 - (sides[i].ended - alone[i]) / together, MIN_SPEED, 1);
  return TRUE;
}

static gboolean
overlap (const TuttiTiming *const timings[2], TuttiSlowdown slowdowns[2], GError **error)
{
  const double most_ops = timings[0]->is_brief ? TUTTI_BRIEF_OVERLAP_OPS : TUTTI_MAX_OVERLAP_OPS;
  Side sides[2];
  double speeds[2];

  if ((timings[0]->alone.approximations | timings[1]->alone.approximations) & TUTTI_CLOSED_FORMS) {
    sum_link_use (timings, slowdowns);
    return TRUE;
  }
  for (int i = 0; i < 2; i++) {
    sides[i] = (Side){ timings[i]->job,
                       tutti_folding_choose (timings[i]->job, TUTTI_QUICK_FOLD_BUDGET,
                                             TUTTI_MAX_OVERLAP_OPS),
                       .first_context = i * MAX_REPEATS, .n_repeats = 1 };
    sides[i].folding.reduced.thins = FALSE;
  }

  const TuttiFoldMap map = tutti_fold_common (&sides[0].folding.map, &sides[1].folding.map);
  const double n_ops[] = { tutti_job_count_ops (sides[0].job, &sides[0].folding, &map),
                           tutti_job_count_ops (sides[1].job, &sides[1].folding, &map) };
  if (MAX (n_ops[0], n_ops[1]) > most_ops) {
    sum_link_use (timings, slowdowns);
    return TRUE;
  }
  if (!measure_speeds (&map, sides, n_ops, speeds, error))
    return FALSE;
  if (timings[0] == timings[1])
    speeds[0] = speeds[1] = (speeds[0] + speeds[1]) / 2;
  for (int i = 0; i < 2; i++)
    slowdowns[i] = (TuttiSlowdown){ 1 / speeds[i], TUTTI_PAIRED_CALLS };
  return TRUE;
}

static gboolean
transfers (const TuttiTiming *timing)
{
  return timing->alone.n_transfers > 0 || timing->alone.approximations & TUTTI_CLOSED_FORMS;
}

const TuttiSlowdown *
tutti_timing_beside (TuttiTiming *timing, TuttiTiming *other, GError **error)
{
  static const TuttiSlowdown none = { 1, 0 };
  TuttiSlowdown slowdowns[2];

  if (timing->job == NULL || !transfers (timing) || !transfers (other))
    return &none;
  if (!g_hash_table_contains (timing->slowdowns, other)) {
    if (!overlap ((const TuttiTiming *[]){ timing, other }, slowdowns, error))
      return NULL;
    g_hash_table_insert (timing->slowdowns, other, g_memdup2 (&slowdowns[0], sizeof *slowdowns));
    g_hash_table_insert (other->slowdowns, timing, g_memdup2 (&slowdowns[1], sizeof *slowdowns));
  }
  return g_hash_table_lookup (timing->slowdowns, other);
}
