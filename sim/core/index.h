/* A hash table whose entries live in their owners, so that the paths that run once a transfer
 * allocate nothing for it. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
  uint64_t high, low;
} TuttiIndexKey;

typedef struct TuttiEntry {
  TuttiIndexKey key;
  struct TuttiEntry *next;
} TuttiEntry;

/* Zero-initialise it. */
typedef struct {
  TuttiEntry **buckets;
  size_t n_buckets, length;
} TuttiIndex;

/* @free_entry may be NULL. */
void tutti_index_clear (TuttiIndex *index, GDestroyNotify free_entry);

TuttiEntry *tutti_index_find (const TuttiIndex *index, TuttiIndexKey key);
void tutti_index_add (TuttiIndex *index, TuttiEntry *entry, TuttiIndexKey key);

/* Removes the entry that has @key. Returns: it, or NULL. */
TuttiEntry *tutti_index_take (TuttiIndex *index, TuttiIndexKey key);

/* Returns: (transfer container): all entries, in the order of their keys. */
GPtrArray *tutti_index_list (const TuttiIndex *index);
