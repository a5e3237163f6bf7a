#include "sim/core/matching.h"

/* An end's place is its tag modulo the number of places, which doubles until no two collide. */
typedef struct {
  TuttiEntry entry;
  TuttiWaitingEnd *ends;
  uint32_t n_places, n_waiting;
  TuttiWaitingEnd first_place;
} Channel;

/* The tag's bits from here on name the channel. */
enum { SEQUENCE_BITS = 32 };

static void
free_places (Channel *channel)
{
  if (channel->ends != &channel->first_place)
    g_free (channel->ends);
}

void
tutti_matching_clear (TuttiMatching *matching)
{
  tutti_index_clear (&matching->channels, (GDestroyNotify) free_places);
  tutti_arena_clear (&matching->arena);
}

static TuttiWaitingEnd *
place_of (const Channel *channel, uint64_t tag)
{
  return &channel->ends[tag & (channel->n_places - 1)];
}

static void
grow (Channel *channel)
{
  const uint32_t n_places = 2 * channel->n_places;
  TuttiWaitingEnd *ends = g_new0 (TuttiWaitingEnd, n_places);

  for (uint32_t i = 0; i < channel->n_places; i++)
    if (channel->ends[i].owner != NULL)
      ends[channel->ends[i].tag & (n_places - 1)] = channel->ends[i];
  free_places (channel);
  channel->ends = ends;
  channel->n_places = n_places;
}

TuttiWaitingEnd
tutti_matching_meet (TuttiMatching *matching, TuttiIndexKey key, TuttiWaitingEnd own)
{
  const TuttiIndexKey name = { key.high, key.low >> SEQUENCE_BITS };
  Channel *channel = (Channel *) tutti_index_find (&matching->channels, name);

  if (channel == NULL) {
    channel = tutti_pool_take (&matching->pool, &matching->arena, sizeof *channel);
    *channel = (Channel){ .ends = &channel->first_place, .n_places = 1 };
    tutti_index_add (&matching->channels, &channel->entry, name);
  }
  own.tag = key.low;
  while (place_of (channel, own.tag)->owner != NULL && place_of (channel, own.tag)->tag != own.tag)
    grow (channel);

  TuttiWaitingEnd *place = place_of (channel, own.tag);
  const TuttiWaitingEnd other = *place;
  __builtin_prefetch (place_of (channel, own.tag + 2));
  if (other.owner == NULL) {
    *place = own;
    channel->n_waiting++;
    return other;
  }
  place->owner = NULL;
  if (--channel->n_waiting == 0) {
    free_places (channel);
    tutti_pool_give (&matching->pool, tutti_index_take (&matching->channels, name));
  }
  return other;
}

void
tutti_matching_foreach (const TuttiMatching *matching, TuttiWaitingFunc func, void *data)
{
  g_autoptr (GPtrArray) channels = tutti_index_list (&matching->channels);

  for (guint i = 0; i < channels->len; i++) {
    const Channel *channel = channels->pdata[i];
    for (uint32_t place = 0; place < channel->n_places; place++)
      if (channel->ends[place].owner != NULL)
        func (&channel->ends[place], data);
  }
}
