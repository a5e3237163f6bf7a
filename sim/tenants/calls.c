/* One rank stands for each program of each tenant, all on one clock. Whenever a call that uses the
 * fabric starts or ends, the calls under way get their new speeds. */
#include "sim/tenants/iterations.h"

#include "base/core/error.h"
#include "sim/tenants/contention.h"
#include "sim/workload/simulate-representatives.h"

enum { NO_TRAFFIC = -1 };

typedef struct {
  TuttiTimes *times;
  GHashTable *numbers; /* of its calls in the contention, by key_of() */
} SharingTenant;

struct TuttiCallSharing {
  const TuttiTenancy *tenancy;
  SharingTenant *tenants;
  TuttiContention *contention;
};

typedef struct {
  TuttiIterations *run;
  TuttiCallSharing *sharing;
  TuttiEventQueue events;
  GArray *numbers;  /* of the calls under way, in ascending order */
  GPtrArray *calls; /* those calls, in the same order */
  gboolean has_changed;
} SharedRun;

typedef struct {
  SharedRun *shared;
  int tenant;
  TuttiRepresentatives *ranks;
  double began;
} RepresentedTenant;

G_STATIC_ASSERT (TUTTI_MAX_ACTIONS < 1 << 24 && TUTTI_MAX_DEVICES <= 1 << 20);

static void *
key_of (int program, const TuttiAction *action)
{
  const gsize peer = action->kind == TUTTI_ACTION_SEND ? action->peer : program;

  return GSIZE_TO_POINTER (((gsize) action->call << 20 | program) << 20 | peer);
}

static gboolean
add_call (TuttiCallSharing *sharing, int index, int program, const TuttiAction *action,
          GError **error)
{
  const TuttiTenant *tenant = &sharing->tenancy->tenants[index];
  const TuttiTiming *timing = tutti_times_get (
      sharing->tenants[index].times, &tenant->workload->calls.items[action->call].request, error);
  g_autoptr (GArray) loads = timing != NULL ? tutti_traffic_find (sharing->tenancy->cluster, tenant,
                                                                  program, action, error)
                                            : NULL;

  if (loads == NULL)
    return FALSE;

  const int number = loads->len > 0 && timing->alone.seconds > 0
                         ? tutti_contention_add (sharing->contention, timing, g_array_ref (loads))
                         : NO_TRAFFIC;
  g_hash_table_insert (sharing->tenants[index].numbers, key_of (program, action),
                       GINT_TO_POINTER (number));
  return TRUE;
}

static gboolean
add_tenant (TuttiCallSharing *sharing, int index, GError **error)
{
  const TuttiTenancy *tenancy = sharing->tenancy;
  const TuttiWorkload *workload = tenancy->tenants[index].workload;
  SharingTenant *own = &sharing->tenants[index];

  *own = (SharingTenant){ tutti_times_new (&tenancy->tenants[index].setup, FALSE),
                          g_hash_table_new (NULL, NULL) };
  own->times->is_brief = tenancy->tenants[index].is_brief;
  for (int program = 0; program < workload->n_programs; program++) {
    tenancy->progress ((index + (double) program / workload->n_programs) / tenancy->n_tenants,
                       "following the traffic");
    for (size_t i = 0; i < workload->programs[program].actions.length; i++) {
      const TuttiAction *action = &workload->programs[program].actions.items[i];
      if (tutti_action_communicates (action) && action->kind != TUTTI_ACTION_RECV &&
          tutti_workload_communicator_of (workload, action->call)->size > 1 &&
          !g_hash_table_contains (own->numbers, key_of (program, action)) &&
          !add_call (sharing, index, program, action, error))
        return tutti_fail_at (error, "%s: ", tenancy->tenants[index].name);
    }
  }
  return TRUE;
}

TuttiCallSharing *
tutti_call_sharing_new (const TuttiTenancy *tenancy, GError **error)
{
  g_autoptr (TuttiCallSharing) sharing = g_new (TuttiCallSharing, 1);

  *sharing = (TuttiCallSharing){ tenancy, g_new0 (SharingTenant, tenancy->n_tenants),
                                 tutti_contention_new () };
  for (int i = 0; i < tenancy->n_tenants; i++)
    if (!add_tenant (sharing, i, error))
      return NULL;
  tutti_contention_prepare (sharing->contention);
  return g_steal_pointer (&sharing);
}

void
tutti_call_sharing_free (TuttiCallSharing *sharing)
{
  tutti_contention_free (sharing->contention);
  for (int i = 0; i < sharing->tenancy->n_tenants; i++) {
    g_clear_pointer (&sharing->tenants[i].times, tutti_times_free);
    g_clear_pointer (&sharing->tenants[i].numbers, g_hash_table_unref);
  }
  g_free (sharing->tenants);
  g_free (sharing);
}

static void
on_call_started (TuttiTimedAction *call, int program, const TuttiAction *action, void *data)
{
  const RepresentedTenant *own = data;
  SharedRun *shared = own->shared;
  const int number = GPOINTER_TO_INT (g_hash_table_lookup (
      shared->sharing->tenants[own->tenant].numbers, key_of (program, action)));
  guint place = 0;

  if (number == NO_TRAFFIC)
    return;
  while (place < shared->numbers->len && g_array_index (shared->numbers, int, place) < number)
    place++;
  g_array_insert_val (shared->numbers, place, number);
  g_ptr_array_insert (shared->calls, (int) place, call);
  shared->has_changed = TRUE;
}

static void
on_call_ended (TuttiTimedAction *call, void *data)
{
  SharedRun *shared = ((const RepresentedTenant *) data)->shared;
  guint place;

  if (!g_ptr_array_find (shared->calls, call, &place))
    return;
  g_array_remove_index (shared->numbers, place);
  g_ptr_array_remove_index (shared->calls, place);
  shared->has_changed = TRUE;
}

static void
on_iteration_ended (void *data)
{
  RepresentedTenant *own = data;
  const double now = own->shared->events.now, seconds = now - own->began;

  own->began = now;
  if (tutti_iterations_count (own->shared->run, own->tenant, seconds))
    tutti_representatives_start (own->ranks);
}

/* All that happens at one instant comes first. */
static gboolean
settle_speeds (SharedRun *shared, GError **error)
{
  if (!shared->has_changed || tutti_events_next (&shared->events) == shared->events.now)
    return TRUE;

  const double *slowdowns =
      tutti_contention_solve (shared->sharing->contention, (const int *) shared->numbers->data,
                              (int) shared->numbers->len, error);
  for (guint i = 0; slowdowns != NULL && i < shared->calls->len; i++)
    tutti_timed_action_slow (shared->calls->pdata[i], slowdowns[i]);
  shared->has_changed = FALSE;
  return slowdowns != NULL;
}

static gboolean
run_events (SharedRun *shared, RepresentedTenant *all, GError **error)
{
  TuttiIterations *run = shared->run;

  for (int i = 0; i < run->n_tenants; i++)
    tutti_representatives_start (all[i].ranks);
  while (!tutti_iterations_are_done (run) && !tutti_events_is_idle (&shared->events)) {
    if (!settle_speeds (shared, error))
      return FALSE;
    tutti_events_fire (&shared->events);
  }
  for (int i = 0; i < run->n_tenants; i++)
    if (!tutti_representatives_check (all[i].ranks, tutti_iterations_are_done (run),
                                      &run->shortcuts, error))
      return FALSE;
  run->shortcuts |= TUTTI_STEADY_CALLS;
  return TRUE;
}

gboolean
tutti_iterate_calls (TuttiIterations *run, TuttiCallSharing *sharing, GError **error)
{
  g_autoptr (GArray) numbers = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GPtrArray) calls = g_ptr_array_new ();
  g_autofree RepresentedTenant *all = g_new0 (RepresentedTenant, run->n_tenants);
  SharedRun shared = { run, sharing, .numbers = numbers, .calls = calls };
  gboolean ran = TRUE;

  for (int i = 0; ran && i < run->n_tenants; i++) {
    const int index = run->first + i;
    const TuttiTenant *tenant = &run->tenancy->tenants[index];
    const TuttiCallWatcher watcher = { on_call_started, on_call_ended, on_iteration_ended,
                                       &all[i] };

    all[i] = (RepresentedTenant){ &shared, index, NULL, 0 };
    all[i].ranks =
        tutti_representatives_new (tenant->workload, tenant->setup.cluster,
                                   sharing->tenants[index].times, &shared.events, &watcher, error);
    ran = all[i].ranks != NULL;
  }
  ran = ran && run_events (&shared, all, error);
  for (int i = 0; i < run->n_tenants; i++)
    g_clear_pointer (&all[i].ranks, tutti_representatives_free);
  tutti_events_clear (&shared.events);
  return ran;
}
