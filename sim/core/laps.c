#include "sim/core/laps.h"

/* One rank's place in one ring. */
typedef struct Member {
  TuttiEntry entry;
  double seconds;           /* of its written sends and reductions; later, of one step */
  TuttiTransfer *last_step; /* to the next member */
  double ready;             /* when that could start */
  struct Member *next;
  struct Member *far_end; /* of the stretch that is joined up so far, if this is one end of it */
} Member;

typedef struct {
  Member *first;
  int n_flowing;
} Lap;

static Member *
member_of (TuttiActiveOp end)
{
  TuttiWorld *world = end.active->world;
  const TuttiIndexKey key =
      tutti_transfer_key (end.active->task.context, end.active->device, 0, end.op->ring);
  Member *member = (Member *) tutti_index_find (&world->ring_members, key);

  if (member == NULL) {
    member = tutti_arena_alloc (&world->arena, sizeof *member);
    *member = (Member){ .far_end = member };
    tutti_index_add (&world->ring_members, &member->entry, key);
  }
  return member;
}

void
tutti_lap_measure (TuttiActiveOp end, double seconds)
{
  member_of (end)->seconds += seconds;
}

static void
on_flow_ended (void *data)
{
  Lap *lap = data;
  const Member *member = lap->first;

  if (--lap->n_flowing > 0)
    return;
  do {
    tutti_transfer_arrived (&member->last_step->message);
    member = member->next;
  } while (member != lap->first);
}

/* Returns: when the last of the slices that are now at the members has made @n_steps more hops. A
 * folded ring has fewer members than that, and a slice then goes round it several times. */
static double
find_end (const Member *first, int n_members, double round, int n_steps)
{
  const int n_rounds = n_steps / n_members;
  const Member *member = first, *end = first;
  double way = n_rounds * round, latest = 0;

  for (int i = 0; i < n_steps % n_members; i++, end = end->next)
    way += end->seconds;
  for (int i = 0; i < n_members; i++, member = member->next, end = end->next) {
    latest = MAX (latest, member->ready + way);
    way += end->seconds - member->seconds;
  }
  return latest;
}

static void
start_lap (TuttiWorld *world, Member *first)
{
  const TuttiActiveOp send = first->last_step->send;
  const int n_measured =
      tutti_schedule_writer (send.active->task.schedule)->reduced->ring_steps - 1;
  const double issuing = send.active->task.costs->operation;
  Lap *lap = tutti_arena_copy (&world->arena, &(Lap){ first, 0 }, sizeof *lap);
  double round = 0, slowest = 0;
  Member *member = first;
  int n_members = 0;

  do {
    /* A step's receive is issued while its message is under way. */
    member->seconds = issuing + MAX (member->seconds / n_measured, issuing);
    round += member->seconds;
    slowest = MAX (slowest, tutti_message_uncontended_seconds (&member->last_step->message));
    n_members++;
  } while ((member = member->next) != first);

  const double end = find_end (first, n_members, round, (int) tutti_op_steps (send.op));
  const double seconds = MAX (end - world->events.now, slowest);
  for (int i = 0; i < n_members; i++, member = member->next) {
    tutti_index_take (&world->ring_members, member->entry.key);
    lap->n_flowing +=
        tutti_network_spread (&member->last_step->message, seconds, on_flow_ended, lap);
  }
}

void
tutti_lap_join (TuttiTransfer *transfer)
{
  Member *sender = member_of (transfer->send), *receiver = member_of (transfer->recv);
  Member *first = sender->far_end, *last = receiver->far_end;

  sender->last_step = transfer;
  sender->ready = transfer->send.active->world->events.now;
  sender->next = receiver;
  first->far_end = last;
  last->far_end = first;
  if (first == receiver)
    start_lap (transfer->send.active->world, first);
}
