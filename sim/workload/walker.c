#include "sim/workload/walker.h"

#include "base/core/error.h"

/* As a share of the action. Overtime is slowed in its turn, so this ends a geometric series. */
#define NEGLIGIBLE_OVERTIME 1e-3

enum { N_UNITS = TUTTI_ACTION_HOST + 1 };

/* The actions that wait for action i are followers[first[i]] up to followers[first[i + 1] - 1]. */
typedef struct {
  uint32_t *first, *followers;
} Followers;

/* A device or a host. */
typedef struct {
  GSequence *ready; /* of running actions, in the program's order */
  gboolean is_busy;
} Unit;

typedef struct {
  int program;
  TuttiRunningAction *actions;
  size_t n_left;
  Unit units[N_UNITS];
  int n_calls, last_call; /* under way; the latest to start */
  double in_calls, since; /* seconds of the device's action with a call under way, up to @since */
} RankState;

struct TuttiWalker {
  const TuttiWorkload *workload;
  TuttiActionFunc start;
  void *data;
  Followers *followers;
  int n_ranks;
  RankState *ranks;
  TuttiRunningAction *last;
  size_t n_left;
  double now;
  double *slowed; /* for each call, the seconds that it has cost the mean device */
};

static Followers
find_followers (const TuttiProgram *program)
{
  const Followers found = { g_new0 (uint32_t, program->actions.length + 1),
                            g_new (uint32_t, program->needs.length) };

  for (size_t i = 0; i < program->needs.length; i++)
    found.first[program->needs.items[i].needed - 1]++;
  for (size_t i = 0; i < program->actions.length; i++)
    found.first[i + 1] += found.first[i];
  for (size_t i = program->needs.length; i-- > 0;) {
    const TuttiNeed need = program->needs.items[i];
    found.followers[--found.first[need.needed - 1]] = need.needing - 1;
  }
  return found;
}

static gboolean
is_a_rank_a_program (const TuttiWalker *walker)
{
  return walker->n_ranks == walker->workload->n_programs;
}

static void
prepare_rank (TuttiWalker *walker, int index)
{
  RankState *rank = &walker->ranks[index];

  rank->program =
      is_a_rank_a_program (walker) ? index : tutti_workload_program_of (walker->workload, index);

  const TuttiProgram *program = &walker->workload->programs[rank->program];
  rank->n_left = program->actions.length;
  walker->n_left += rank->n_left;
  rank->actions = g_new0 (TuttiRunningAction, program->actions.length);
  for (size_t i = 0; i < program->actions.length; i++)
    rank->actions[i] = (TuttiRunningAction){ walker, &program->actions.items[i], .rank = index };
  for (size_t i = 0; i < program->needs.length; i++)
    rank->actions[program->needs.items[i].needing - 1].n_unmet++;
  for (int unit = 0; unit < N_UNITS; unit++)
    rank->units[unit].ready = g_sequence_new (NULL);
}

TuttiWalker *
tutti_walker_new (const TuttiWorkload *workload, int n_ranks, TuttiActionFunc start, void *data)
{
  TuttiWalker *walker = g_new (TuttiWalker, 1);

  *walker = (TuttiWalker){ workload,
                           start,
                           data,
                           g_new (Followers, workload->n_programs),
                           n_ranks,
                           .ranks = g_new0 (RankState, n_ranks),
                           .slowed = g_new0 (double, workload->calls.length) };
  for (int i = 0; i < workload->n_programs; i++)
    walker->followers[i] = find_followers (&workload->programs[i]);
  for (int i = 0; i < n_ranks; i++)
    prepare_rank (walker, i);
  return walker;
}

void
tutti_walker_free (TuttiWalker *walker)
{
  for (int i = 0; i < walker->workload->n_programs; i++) {
    g_free (walker->followers[i].first);
    g_free (walker->followers[i].followers);
  }
  for (int i = 0; i < walker->n_ranks; i++) {
    g_free (walker->ranks[i].actions);
    for (int unit = 0; unit < N_UNITS; unit++)
      g_sequence_free (walker->ranks[i].units[unit].ready);
  }
  g_free (walker->slowed);
  g_free (walker->followers);
  g_free (walker->ranks);
  g_free (walker);
}

void *
tutti_walker_data (const TuttiWalker *walker)
{
  return walker->data;
}

static void
catch_up (RankState *rank, double now)
{
  rank->in_calls += rank->n_calls > 0 ? now - rank->since : 0;
  rank->since = now;
}

double
tutti_walker_overtime (TuttiRunningAction *running, double now)
{
  TuttiWalker *walker = running->walker;
  RankState *rank = &walker->ranks[running->rank];

  if (running->action->kind != TUTTI_ACTION_DEVICE)
    return 0;
  catch_up (rank, now);

  const double lost = rank->in_calls * walker->workload->call_share;
  if (lost <= running->action->seconds * NEGLIGIBLE_OVERTIME)
    return 0;
  rank->in_calls = 0;
  walker->slowed[rank->last_call] += lost / walker->n_ranks;
  return lost;
}

static void
start_action (TuttiRunningAction *running)
{
  TuttiWalker *walker = running->walker;
  RankState *rank = &walker->ranks[running->rank];

  catch_up (rank, walker->now);
  if (running->action->kind == TUTTI_ACTION_DEVICE)
    rank->in_calls = 0;
  if (running->action->kind == TUTTI_ACTION_CALL) {
    rank->n_calls++;
    rank->last_call = running->action->call;
  }
  running->started = walker->now;
  running->cause = walker->last;
  walker->start (running, walker->data);
}

static int
compare_actions (const void *a, const void *b, G_GNUC_UNUSED void *data)
{
  return (a > b) - (a < b);
}

static void
make_ready (RankState *rank, TuttiRunningAction *running)
{
  if ((int) running->action->kind < N_UNITS)
    g_sequence_insert_sorted (rank->units[running->action->kind].ready, running, compare_actions,
                              NULL);
  else
    start_action (running);
}

static void
occupy_units (RankState *rank)
{
  for (Unit *unit = rank->units; unit < rank->units + N_UNITS; unit++) {
    if (unit->is_busy || g_sequence_is_empty (unit->ready))
      continue;

    GSequenceIter *first = g_sequence_get_begin_iter (unit->ready);
    unit->is_busy = TRUE;
    start_action (g_sequence_get (first));
    g_sequence_remove (first);
  }
}

void
tutti_walker_begin (TuttiWalker *walker, double now)
{
  walker->now = now;
  for (RankState *rank = walker->ranks; rank < walker->ranks + walker->n_ranks; rank++) {
    for (size_t i = 0; i < rank->n_left; i++)
      if (rank->actions[i].n_unmet == 0)
        make_ready (rank, &rank->actions[i]);
    occupy_units (rank);
  }
}

void
tutti_walker_finish (TuttiRunningAction *running, double now)
{
  TuttiWalker *walker = running->walker;
  RankState *rank = &walker->ranks[running->rank];
  const Followers *followers = &walker->followers[rank->program];
  const size_t index = running - rank->actions;

  walker->now = now;
  walker->last = running;
  running->ended = now;
  catch_up (rank, now);
  rank->n_calls -= running->action->kind == TUTTI_ACTION_CALL;
  rank->n_left--;
  walker->n_left--;
  if ((int) running->action->kind < N_UNITS)
    rank->units[running->action->kind].is_busy = FALSE;
  for (uint32_t i = followers->first[index]; i < followers->first[index + 1]; i++)
    if (--rank->actions[followers->followers[i]].n_unmet == 0)
      make_ready (rank, &rank->actions[followers->followers[i]]);
  occupy_units (rank);
}

void
tutti_walker_blame (TuttiRunningAction *recv, TuttiRunningAction *send)
{
  recv->started = send->started;
  recv->cause = send->cause;
}

gboolean
tutti_walker_is_done (const TuttiWalker *walker)
{
  return walker->n_left == 0;
}

gboolean
tutti_walker_check (const TuttiWalker *walker, GError **error)
{
  for (int i = 0; i < walker->n_ranks; i++)
    if (walker->ranks[i].n_left > 0)
      return tutti_refuse (error, "the ranks wait for each other for ever: rank %d never ends",
                           is_a_rank_a_program (walker) ? i * walker->workload->stride : i);
  return TRUE;
}

double
tutti_walker_close (const TuttiWalker *walker, double *on_path)
{
  double end = walker->now;

  for (const TuttiRunningAction *running = walker->last; running != NULL;
       end = running->started, running = running->cause)
    if (tutti_action_communicates (running->action))
      on_path[running->action->call] += end - running->started;
  for (size_t i = 0; i < walker->workload->calls.length; i++)
    on_path[i] += walker->slowed[i];
  return walker->now;
}

GPtrArray *
tutti_walker_spans (const TuttiWalker *walker)
{
  const TuttiWorkload *workload = walker->workload;
  GPtrArray *all = g_ptr_array_new_with_free_func (g_free);

  for (int i = 0; workload->keeps_spans && i < workload->n_programs; i++) {
    const RankState *rank = &walker->ranks[is_a_rank_a_program (walker) ? i : i * workload->stride];
    TuttiActionSpan *spans = g_new (TuttiActionSpan, workload->programs[i].actions.length);
    for (size_t j = 0; j < workload->programs[i].actions.length; j++)
      spans[j] = (TuttiActionSpan){ rank->actions[j].started, rank->actions[j].ended };
    g_ptr_array_add (all, spans);
  }
  return all;
}
