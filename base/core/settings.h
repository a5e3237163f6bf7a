/* Every environment variable that tutti reads. `tutti doctor` prints the table, and the manual's
 * page of settings is made from that. A variable that is empty counts as not set. */
#pragma once

#include <glib.h>

typedef struct {
  const char *name;
  const char *fallback; /* what holds without it, in words; NULL if nothing does */
  const char *unit;     /* or NULL */
  const char *help;
  gboolean is_secret;
} TuttiVariable;

/* Ends with a NULL name. */
extern const TuttiVariable tutti_settings[];

/* Returns: the variable's value, or NULL. @name is in the table, or NULL. */
const char *tutti_setting (const char *name);

/* Leaves @value as it is if the variable is not set. */
gboolean tutti_setting_int (const char *name, int min, int max, int *value, GError **error);

/* Fails with a message that shows the variable's value, and what it must be. */
gboolean tutti_setting_refuse (const char *name, const char *expected, GError **error);
