/* The formulas of sim/capacity/families: a little of Python's arithmetic, over the keys of a
 * config.json. docs/reference/models.md has the grammar. */
#pragma once

#include "base/text/json.h"

/* The first fault is kept, and every value after it is meaningless. */
typedef struct {
  GHashTable *formulas; /* texts, by the name of a key or a field */
  const cJSON *config;
  int layer;       /* -1 for the model as a whole */
  const char *key; /* the last key that was read, which a fault is blamed on */
  char *fault;
} TuttiScope;

/* Refuses what is no whole number from @least to @most, and then returns @least. */
double tutti_scope_number (TuttiScope *scope, const char *field, double least, double most);

gboolean tutti_scope_flag (TuttiScope *scope, const char *field);

/* Returns: the field's index in the NULL-terminated @names, or 0 after a fault. */
int tutti_scope_choice (TuttiScope *scope, const char *field, const char *const *names);
