/* Quantities as people write them: "200Gbps", "1.5 µs", "64 MiB". Values are in bytes, seconds
 * and floating-point operations. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef enum { TUTTI_BYTES, TUTTI_SECONDS, TUTTI_BYTES_PER_SECOND, TUTTI_FLOPS } TuttiUnit;

/* Refuses a bare number, and a value that is negative or not finite. */
gboolean tutti_quantity_parse (const char *text, TuttiUnit unit, double *value, GError **error);

/* Returns: (transfer full): short text that tutti_quantity_parse() reads back as @value. */
char *tutti_quantity_format (double value, TuttiUnit unit);

/* An exact number of bytes. A bare number is bytes, KB is 1000, and KiB and K are 1024. */
gboolean tutti_size_parse (const char *text, uint64_t *bytes, GError **error);

/* Returns: (transfer full): @bytes in the largest unit that divides it, such as "64 MiB". */
char *tutti_size_format (uint64_t bytes);
