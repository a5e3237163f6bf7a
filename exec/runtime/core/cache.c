#include "exec/runtime/core/cache.h"

#include "algos/select/argcheck.h"
#include "algos/select/auto.h"
#include "base/core/arith.h"

#include <sys/queue.h>

#define MAX_ENTRIES 64

/* A longer schedule is written anew in each call, which is then long enough not to notice. */
#define MAX_KEPT_OPS 4096

typedef struct Entry {
  TuttiPrepared prepared;
  const TuttiCall *call;
  TAILQ_ENTRY (Entry) entry;
} Entry;

struct TuttiCache {
  TuttiComm *comm;
  const TuttiTeam *team;
  TuttiLimits limits;
  TuttiChoose choose;
  void *data;
  TAILQ_HEAD (Entries, Entry) idle; /* the last used first */
  int n_idle;
  TuttiPrepared checks[2]; /* of V and of rooted operators, once they are needed */
};

TuttiCache *
tutti_cache_new (TuttiComm *comm, const TuttiTeam *team, TuttiLimits limits, TuttiChoose choose,
                 void *data)
{
  TuttiCache *cache = g_new (TuttiCache, 1);

  *cache =
      (TuttiCache){ .comm = comm, .team = team, .limits = limits, .choose = choose, .data = data };
  TAILQ_INIT (&cache->idle);
  return cache;
}

static void
prepared_clear (TuttiPrepared *prepared)
{
  tutti_task_free (prepared->task);
  tutti_recipe_free (prepared->recipe);
}

static G_GNUC_NO_INLINE void
entry_free (Entry *entry)
{
  prepared_clear (&entry->prepared);
  g_free (entry);
}

void
tutti_cache_free (TuttiCache *cache)
{
  if (cache == NULL)
    return;
  for (Entry *entry = TAILQ_FIRST (&cache->idle), *next; entry != NULL; entry = next) {
    next = TAILQ_NEXT (entry, entry);
    entry_free (entry);
  }
  for (size_t i = 0; i < G_N_ELEMENTS (cache->checks); i++)
    prepared_clear (&cache->checks[i]);
  g_free (cache);
}

static uint64_t
mix_number (uint64_t hash, double value)
{
  uint64_t bits = 0;

  if (!isnan (value))
    memcpy (&bits, &value, sizeof bits);
  return tutti_mix (hash, bits);
}

/* A user's algorithm counts by its contents, since ranks may keep it under different paths. */
static uint16_t
digest_of (const TuttiRecipe *recipe)
{
  const TuttiChoice *choice = &recipe->choice;
  uint64_t hash = g_str_hash (choice->digest != NULL ? choice->digest : recipe->name);

  hash = tutti_mix (tutti_mix (hash, choice->matcher), recipe->loop_length);
  hash = mix_number (hash, choice->split);
  for (int i = 0; i < choice->n_settings; i++)
    hash = mix_number (hash, choice->settings[i].value);
  return (uint16_t) hash;
}

static TuttiTask *
find_check (TuttiCache *cache, const TuttiCall *call, GError **error)
{
  TuttiPrepared *check = &cache->checks[tutti_operator_has_root (call->op)];
  const TuttiCall checking = tutti_argcheck_call (call);

  if (check->task != NULL)
    return check->task;
  check->recipe = tutti_argcheck_recipe (cache->team, call, error);
  if (check->recipe == NULL)
    return NULL;

  TuttiSchedule *schedule = tutti_recipe_schedule (check->recipe, &checking);
  tutti_schedule_keep (schedule, MAX_KEPT_OPS);
  return check->task = tutti_task_new_argcheck (cache->comm, schedule);
}

static G_GNUC_NO_INLINE Entry *
entry_new (TuttiCache *cache, const TuttiCall *call, GError **error)
{
  TuttiChoice choice = tutti_choice_open ();
  TuttiTask *check = NULL;

  if (!tutti_call_check (call, error) ||
      (tutti_argcheck_applies (call) && (check = find_check (cache, call, error)) == NULL) ||
      (cache->choose != NULL && !cache->choose (cache->data, call, &choice, error)))
    return NULL;

  TuttiRecipe *recipe = tutti_recipe_new (cache->team, call, &choice, cache->limits, error);
  if (recipe == NULL)
    return NULL;

  TuttiSchedule *schedule = tutti_recipe_schedule (recipe, call);
  Entry *entry = g_new0 (Entry, 1);
  tutti_schedule_keep (schedule, MAX_KEPT_OPS);
  entry->call = tutti_schedule_call (schedule);
  entry->prepared.recipe = recipe;
  entry->prepared.task = tutti_task_new (cache->comm, schedule, digest_of (recipe));
  tutti_task_set_argcheck (entry->prepared.task, check);
  return entry;
}

static Entry *
take (TuttiCache *cache, Entry *entry)
{
  TAILQ_REMOVE (&cache->idle, entry, entry);
  cache->n_idle--;
  return entry;
}

TuttiPrepared *
tutti_cache_acquire (TuttiCache *cache, const TuttiCall *call, GError **error)
{
  Entry *entry;

  TAILQ_FOREACH (entry, &cache->idle, entry)
    if (tutti_call_equal (entry->call, call))
      return &take (cache, entry)->prepared;
  return (TuttiPrepared *) entry_new (cache, call, error);
}

void
tutti_cache_release (TuttiCache *cache, TuttiPrepared *prepared)
{
  Entry *entry = (Entry *) prepared;

  TAILQ_INSERT_HEAD (&cache->idle, entry, entry);
  if (++cache->n_idle > MAX_ENTRIES)
    entry_free (take (cache, TAILQ_LAST (&cache->idle, Entries)));
}

gboolean
tutti_cache_run (TuttiCache *cache, const TuttiCall *call, const TuttiBuffers *buffers,
                 GError **error)
{
  TuttiPrepared *prepared = tutti_cache_acquire (cache, call, error);

  if (prepared == NULL)
    return FALSE;

  const gboolean done =
      tutti_task_start (prepared->task, buffers, error) && tutti_task_wait (prepared->task, error);
  tutti_cache_release (cache, prepared);
  return done;
}
