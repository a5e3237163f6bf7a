/* A hash table whose entries live in their owners, so that the paths that run once a transfer
 * allocate nothing for it. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
  uint64_t high, low;
} TuttiKey;

typedef struct TuttiEntry {
  TuttiKey key;
  struct TuttiEntry *next;
} TuttiEntry;

/* Zero-initialise it. */
typedef struct {
  TuttiEntry **buckets;
  size_t n_buckets, length;
} TuttiTable;

void tutti_table_clear (TuttiTable *table);

TuttiEntry *tutti_table_find (const TuttiTable *table, TuttiKey key);
void tutti_table_add (TuttiTable *table, TuttiEntry *entry, TuttiKey key);

/* Removes the entry that has @key. Returns: it, or NULL. */
TuttiEntry *tutti_table_take (TuttiTable *table, TuttiKey key);

/* Returns: (transfer container): all entries, in the order of their keys. */
GPtrArray *tutti_table_list (const TuttiTable *table);
