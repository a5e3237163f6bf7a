#include "exec/gpu/rounds/cache.h"

#include "algos/rounds/lower.h"
#include "algos/select/auto.h"
#include "base/core/arith.h"
#include "base/core/error.h"

#define MAX_ENTRIES 1024
#define MAX_BYTES (64 << 20)

typedef struct {
  TuttiCall call; /* with blocks of its own */
  TuttiLaunchList *list;
  size_t bytes;
  GList link;
} Entry;

struct TuttiLaunchCache {
  const TuttiSelector *selector;
  const TuttiTeam *team;
  GHashTable *entries;
  GQueue by_use; /* the last used first */
  size_t bytes;
};

static guint
hash_call (const void *key)
{
  const TuttiCall *call = key;
  uint64_t hash = tutti_mix (call->count, call->op << 8 | call->dtype);

  for (int i = 0; i < call->n_sends; i++)
    hash = tutti_mix (hash, call->sends[i].count);
  for (int i = 0; i < call->n_recvs; i++)
    hash = tutti_mix (hash, call->recvs[i].count);
  return hash;
}

static gboolean
calls_equal (const void *a, const void *b)
{
  return tutti_call_equal (a, b);
}

static void
free_entry (void *data)
{
  Entry *entry = data;

  tutti_launch_list_free (entry->list);
  g_free ((void *) entry->call.sends);
  g_free ((void *) entry->call.recvs);
  g_free (entry);
}

TuttiLaunchCache *
tutti_launch_cache_new (const TuttiSelector *selector, const TuttiTeam *team)
{
  TuttiLaunchCache *cache = g_new (TuttiLaunchCache, 1);

  *cache = (TuttiLaunchCache){
    selector, team, .entries = g_hash_table_new_full (hash_call, calls_equal, free_entry, NULL)
  };
  return cache;
}

void
tutti_launch_cache_free (TuttiLaunchCache *cache)
{
  g_hash_table_unref (cache->entries);
  g_free (cache);
}

gboolean
tutti_choice_goes_to_library (const TuttiChoice *choice, TuttiOperator op, TuttiLimits limits)
{
  return choice->algo != NULL ? tutti_choice_is_vendor (choice)
                              : tutti_library_may_serve (choice, op, limits);
}

static gboolean
lower_if_chosen (const TuttiLaunchCache *cache, const TuttiCall *call, TuttiLaunchList **list,
                 GError **error)
{
  const TuttiLimits limits = cache->selector->limits;
  TuttiSelection selection;

  if (!tutti_call_check (call, error) ||
      !tutti_select (cache->selector, cache->team, call, &selection, error))
    return FALSE;
  if (tutti_choice_goes_to_library (&selection.choice, call->op, limits))
    return TRUE;

  g_autoptr (TuttiRecipe) recipe =
      tutti_recipe_new (cache->team, call, &selection.choice, limits, error);
  if (recipe == NULL || tutti_choice_is_vendor (&recipe->choice))
    return recipe != NULL;
  if (!tutti_recipe_is_lowered (recipe))
    return tutti_refuse (error,
                         "on GPUs %s runs only with the engine rounds; the others can only "
                         "be simulated",
                         recipe->name);

  g_autoptr (TuttiSchedule) lowered = tutti_lower (recipe, call, error);
  return lowered != NULL && (*list = tutti_launch_list_new (lowered, error)) != NULL;
}

static Entry *
add_entry (TuttiLaunchCache *cache, const TuttiCall *call, TuttiLaunchList *list)
{
  const size_t sends = call->n_sends * sizeof (TuttiBlock),
               recvs = call->n_recvs * sizeof (TuttiBlock);
  Entry *entry = g_new (Entry, 1);

  *entry = (Entry){ *call,
                    list,
                    sends + recvs + (list != NULL ? tutti_launch_list_bytes (list) : 0),
                    { .data = entry } };
  entry->call.sends = g_memdup2 (call->sends, sends);
  entry->call.recvs = g_memdup2 (call->recvs, recvs);
  g_hash_table_add (cache->entries, entry);
  cache->bytes += entry->bytes;
  return entry;
}

gboolean
tutti_launch_cache_find (TuttiLaunchCache *cache, const TuttiCall *call,
                         const TuttiLaunchList **list, GError **error)
{
  Entry *entry = g_hash_table_lookup (cache->entries, call);
  TuttiLaunchList *made = NULL;

  if (entry != NULL)
    g_queue_unlink (&cache->by_use, &entry->link);
  else if (lower_if_chosen (cache, call, &made, error))
    entry = add_entry (cache, call, made);
  else
    return FALSE;
  g_queue_push_head_link (&cache->by_use, &entry->link);
  *list = entry->list;
  return TRUE;
}

void
tutti_launch_cache_trim (TuttiLaunchCache *cache)
{
  while (cache->by_use.length > (cache->bytes > MAX_BYTES ? 1 : MAX_ENTRIES)) {
    Entry *entry = g_queue_pop_tail_link (&cache->by_use)->data;
    cache->bytes -= entry->bytes;
    g_hash_table_remove (cache->entries, entry);
  }
}
