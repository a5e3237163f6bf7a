#include "sim/table.h"

#include "base/arith.h"

enum { FIRST_BUCKETS = 256 };

/* Keys that differ only a little in their low word get neighbouring buckets, which suits the
 * cache. */
static TuttiEntry **
bucket_of (const TuttiTable *table, TuttiKey key)
{
  const uint64_t hash = tutti_mix (key.high * 0x9e3779b97f4a7c15U, key.low >> 8) + key.low;
  return &table->buckets[hash & (table->n_buckets - 1)];
}

/* Returns: the pointer that leads to the entry, or the NULL that ends its bucket. */
static TuttiEntry **
seek (const TuttiTable *table, TuttiKey key)
{
  TuttiEntry **at = bucket_of (table, key);

  while (*at != NULL && ((*at)->key.low != key.low || (*at)->key.high != key.high))
    at = &(*at)->next;
  return at;
}

static void
attach (TuttiTable *table, TuttiEntry *entry)
{
  TuttiEntry **bucket = bucket_of (table, entry->key);

  entry->next = *bucket;
  *bucket = entry;
}

static void
grow (TuttiTable *table)
{
  const TuttiTable old = *table;

  table->n_buckets = MAX (FIRST_BUCKETS, 4 * old.n_buckets);
  table->buckets = g_new0 (TuttiEntry *, table->n_buckets);
  for (size_t i = 0; i < old.n_buckets; i++) {
    for (TuttiEntry *entry = old.buckets[i], *next; entry != NULL; entry = next) {
      next = entry->next;
      attach (table, entry);
    }
  }
  g_free (old.buckets);
}

void
tutti_table_clear (TuttiTable *table)
{
  g_free (table->buckets);
}

TuttiEntry *
tutti_table_find (const TuttiTable *table, TuttiKey key)
{
  return table->length > 0 ? *seek (table, key) : NULL;
}

void
tutti_table_add (TuttiTable *table, TuttiEntry *entry, TuttiKey key)
{
  if (2 * table->length++ >= table->n_buckets)
    grow (table);
  entry->key = key;
  attach (table, entry);
}

TuttiEntry *
tutti_table_take (TuttiTable *table, TuttiKey key)
{
  if (table->length == 0)
    return NULL;

  TuttiEntry **at = seek (table, key), *entry = *at;
  if (entry != NULL) {
    *at = entry->next;
    table->length--;
  }
  return entry;
}

static int
compare_entries (gconstpointer a, gconstpointer b)
{
  const TuttiKey x = (*(TuttiEntry *const *) a)->key, y = (*(TuttiEntry *const *) b)->key;

  if (x.high != y.high)
    return x.high < y.high ? -1 : 1;
  return (x.low > y.low) - (x.low < y.low);
}

GPtrArray *
tutti_table_list (const TuttiTable *table)
{
  GPtrArray *entries = g_ptr_array_new ();

  for (size_t i = 0; i < table->n_buckets; i++)
    for (TuttiEntry *entry = table->buckets[i]; entry != NULL; entry = entry->next)
      g_ptr_array_add (entries, entry);
  g_ptr_array_sort (entries, compare_entries);
  return entries;
}
