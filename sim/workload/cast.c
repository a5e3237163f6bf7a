#include "sim/workload/cast.h"

#include "base/core/error.h"

enum { N_UNITS = TUTTI_ACTION_HOST + 1 };

/* A program's needs, turned round: action i is needed by followers[first[i]] to before first[i+1].
 */
typedef struct {
  uint32_t *first, *followers;
} Followers;

/* A device or a host. */
typedef struct {
  GSequence *ready; /* of turns, in the program's order */
  gboolean is_busy;
} Unit;

typedef struct {
  int program;
  TuttiTurn *turns;
  size_t n_left;
  Unit units[N_UNITS];
} Actor;

struct TuttiCast {
  const TuttiWorkload *workload;
  TuttiTurnFunc start;
  void *data;
  Followers *followers;
  int n_actors;
  Actor *actors;
  TuttiTurn *last;
  double now;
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

static void
prepare_actor (TuttiCast *cast, int index)
{
  Actor *actor = &cast->actors[index];

  actor->program = index / (cast->n_actors / cast->workload->n_programs);

  const TuttiProgram *program = &cast->workload->programs[actor->program];
  actor->n_left = program->actions.length;
  actor->turns = g_new0 (TuttiTurn, program->actions.length);
  for (size_t i = 0; i < program->actions.length; i++)
    actor->turns[i] = (TuttiTurn){ cast, &program->actions.items[i], .actor = index };
  for (size_t i = 0; i < program->needs.length; i++)
    actor->turns[program->needs.items[i].needing - 1].n_unmet++;
  for (int unit = 0; unit < N_UNITS; unit++)
    actor->units[unit].ready = g_sequence_new (NULL);
}

TuttiCast *
tutti_cast_new (const TuttiWorkload *workload, int n_actors, TuttiTurnFunc start, void *data)
{
  TuttiCast *cast = g_new (TuttiCast, 1);

  *cast = (TuttiCast){ workload, start,
                       data,     g_new (Followers, workload->n_programs),
                       n_actors, .actors = g_new0 (Actor, n_actors) };
  for (int i = 0; i < workload->n_programs; i++)
    cast->followers[i] = find_followers (&workload->programs[i]);
  for (int i = 0; i < n_actors; i++)
    prepare_actor (cast, i);
  return cast;
}

void
tutti_cast_free (TuttiCast *cast)
{
  if (cast == NULL)
    return;
  for (int i = 0; i < cast->workload->n_programs; i++) {
    g_free (cast->followers[i].first);
    g_free (cast->followers[i].followers);
  }
  for (int i = 0; i < cast->n_actors; i++) {
    g_free (cast->actors[i].turns);
    for (int unit = 0; unit < N_UNITS; unit++)
      g_sequence_free (cast->actors[i].units[unit].ready);
  }
  g_free (cast->followers);
  g_free (cast->actors);
  g_free (cast);
}

void *
tutti_cast_data (const TuttiCast *cast)
{
  return cast->data;
}

static void
start_turn (TuttiTurn *turn)
{
  TuttiCast *cast = turn->cast;

  turn->started = cast->now;
  turn->cause = cast->last;
  cast->start (turn, cast->data);
}

static int
compare_turns (const void *a, const void *b, G_GNUC_UNUSED void *data)
{
  return (a > b) - (a < b);
}

static void
make_ready (Actor *actor, TuttiTurn *turn)
{
  if ((int) turn->action->kind < N_UNITS)
    g_sequence_insert_sorted (actor->units[turn->action->kind].ready, turn, compare_turns, NULL);
  else
    start_turn (turn);
}

static void
occupy_units (Actor *actor)
{
  for (Unit *unit = actor->units; unit < actor->units + N_UNITS; unit++) {
    if (unit->is_busy || g_sequence_is_empty (unit->ready))
      continue;

    GSequenceIter *first = g_sequence_get_begin_iter (unit->ready);
    unit->is_busy = TRUE;
    start_turn (g_sequence_get (first));
    g_sequence_remove (first);
  }
}

void
tutti_cast_begin (TuttiCast *cast)
{
  for (Actor *actor = cast->actors; actor < cast->actors + cast->n_actors; actor++) {
    for (size_t i = 0; i < actor->n_left; i++)
      if (actor->turns[i].n_unmet == 0)
        make_ready (actor, &actor->turns[i]);
    occupy_units (actor);
  }
}

void
tutti_cast_finish (TuttiTurn *turn, double now)
{
  TuttiCast *cast = turn->cast;
  Actor *actor = &cast->actors[turn->actor];
  const Followers *followers = &cast->followers[actor->program];
  const size_t index = turn - actor->turns;

  cast->now = now;
  cast->last = turn;
  actor->n_left--;
  if ((int) turn->action->kind < N_UNITS)
    actor->units[turn->action->kind].is_busy = FALSE;
  for (uint32_t i = followers->first[index]; i < followers->first[index + 1]; i++)
    if (--actor->turns[followers->followers[i]].n_unmet == 0)
      make_ready (actor, &actor->turns[followers->followers[i]]);
  occupy_units (actor);
}

void
tutti_cast_blame (TuttiTurn *recv, TuttiTurn *send)
{
  recv->started = send->started;
  recv->cause = send->cause;
}

gboolean
tutti_cast_close (const TuttiCast *cast, double *seconds, double *on_path, GError **error)
{
  double end = cast->now;

  for (int i = 0; i < cast->n_actors; i++)
    if (cast->actors[i].n_left > 0)
      return tutti_refuse (error, "the ranks wait for each other for ever: rank %d never ends",
                           i * (cast->workload->n_ranks / cast->n_actors));
  for (const TuttiTurn *turn = cast->last; turn != NULL; end = turn->started, turn = turn->cause)
    if (tutti_action_communicates (turn->action))
      on_path[turn->action->call] += end - turn->started;
  *seconds = cast->now;
  return TRUE;
}
