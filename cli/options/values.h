/* Reads the @text of the option called @option, such as "--split". Errors start with that name.
 * Where @text is NULL the option was not given, and the value is left as it is. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define TUTTI_MAX_LIST 4096

gboolean tutti_option_int (const char *option, const char *text, int min, int max, int *value,
                           GError **error);
gboolean tutti_option_uint64 (const char *option, const char *text, uint64_t min, uint64_t max,
                              uint64_t *value, GError **error);
gboolean tutti_option_number (const char *option, const char *text, double min, double max,
                              double *value, GError **error);

/* From @min bytes up to TUTTI_MAX_BYTES. */
gboolean tutti_option_size (const char *option, const char *text, uint64_t min, uint64_t *bytes,
                            GError **error);
gboolean tutti_option_name (const char *option, const char *text, const char *const *names,
                            int *index, GError **error);

/* Returns: (transfer full): the comma-separated items of every use of an option, in order. */
char **tutti_option_list (const char *option, char *const *texts, GError **error);

/* Appends to @sizes, an array of uint64_t, lists of sizes and of doubling ranges. */
gboolean tutti_option_sizes (const char *option, char *const *texts, GArray *sizes, GError **error);

/* In any letter case. */
gboolean tutti_has_extension (const char *path, const char *extension);

/* Refuses a file that could not be written, so that no long work is done in vain. */
gboolean tutti_option_output (const char *option, const char *path, GError **error);
