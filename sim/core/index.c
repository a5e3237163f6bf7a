#include "sim/core/index.h"

#include "base/core/arith.h"

enum { FIRST_BUCKETS = 256 };

static TuttiEntry **
bucket_of (const TuttiIndex *index, TuttiIndexKey key)
{
  const uint64_t hash = tutti_mix (key.high * 0x9e3779b97f4a7c15U, key.low);
  return &index->buckets[hash & (index->n_buckets - 1)];
}

/* Returns: the pointer that leads to the entry, or the NULL that ends its bucket. */
static TuttiEntry **
seek (const TuttiIndex *index, TuttiIndexKey key)
{
  TuttiEntry **at = bucket_of (index, key);

  while (*at != NULL && ((*at)->key.low != key.low || (*at)->key.high != key.high))
    at = &(*at)->next;
  return at;
}

static void
attach (TuttiIndex *index, TuttiEntry *entry)
{
  TuttiEntry **bucket = bucket_of (index, entry->key);

  entry->next = *bucket;
  *bucket = entry;
}

static void
grow (TuttiIndex *index)
{
  const TuttiIndex old = *index;

  index->n_buckets = MAX (FIRST_BUCKETS, 4 * old.n_buckets);
  index->buckets = g_new0 (TuttiEntry *, index->n_buckets);
  for (size_t i = 0; i < old.n_buckets; i++) {
    for (TuttiEntry *entry = old.buckets[i], *next; entry != NULL; entry = next) {
      next = entry->next;
      attach (index, entry);
    }
  }
  g_free (old.buckets);
}

void
tutti_index_clear (TuttiIndex *index, GDestroyNotify free_entry)
{
  for (size_t i = 0; i < index->n_buckets && free_entry != NULL && index->length > 0; i++) {
    for (TuttiEntry *entry = index->buckets[i], *next; entry != NULL; entry = next) {
      next = entry->next;
      free_entry (entry);
    }
  }
  g_free (index->buckets);
}

TuttiEntry *
tutti_index_find (const TuttiIndex *index, TuttiIndexKey key)
{
  return index->length > 0 ? *seek (index, key) : NULL;
}

void
tutti_index_add (TuttiIndex *index, TuttiEntry *entry, TuttiIndexKey key)
{
  if (2 * index->length++ >= index->n_buckets)
    grow (index);
  entry->key = key;
  attach (index, entry);
}

TuttiEntry *
tutti_index_take (TuttiIndex *index, TuttiIndexKey key)
{
  if (index->length == 0)
    return NULL;

  TuttiEntry **at = seek (index, key), *entry = *at;
  if (entry != NULL) {
    *at = entry->next;
    index->length--;
  }
  return entry;
}

static int
compare_entries (gconstpointer a, gconstpointer b)
{
  const TuttiIndexKey x = (*(TuttiEntry *const *) a)->key, y = (*(TuttiEntry *const *) b)->key;

  if (x.high != y.high)
    return x.high < y.high ? -1 : 1;
  return (x.low > y.low) - (x.low < y.low);
}

GPtrArray *
tutti_index_list (const TuttiIndex *index)
{
  GPtrArray *entries = g_ptr_array_new ();

  for (size_t i = 0; i < index->n_buckets; i++)
    for (TuttiEntry *entry = index->buckets[i]; entry != NULL; entry = entry->next)
      g_ptr_array_add (entries, entry);
  g_ptr_array_sort (entries, compare_entries);
  return entries;
}
