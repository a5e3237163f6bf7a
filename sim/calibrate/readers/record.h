/* One row of named values, from a CSV file or from the output of `tutti run` in any format. */
#pragma once

#include "sim/calibrate/readers/source.h"

typedef enum {
  TUTTI_COLUMN_OP,
  TUTTI_COLUMN_NODES,
  TUTTI_COLUMN_DEVICES,
  TUTTI_COLUMN_BYTES,
  TUTTI_COLUMN_TIME,
  TUTTI_COLUMN_RANKS,
  TUTTI_COLUMN_DTYPE,
  /* The rest count only beside a schedule hash: other programs mean other things by them. */
  TUTTI_COLUMN_HASH,
  TUTTI_COLUMN_GROUP,
  TUTTI_COLUMN_WRONG,
  TUTTI_COLUMN_ALGO,
  TUTTI_COLUMN_SPLIT,
  TUTTI_COLUMN_LOOP,
  TUTTI_COLUMN_PARAMETERS,
  TUTTI_COLUMN_MATCHER,
  TUTTI_COLUMN_ENGINE,
  TUTTI_N_COLUMNS
} TuttiColumn;

typedef struct {
  int places[TUTTI_N_COLUMNS]; /* -1 for none */
  double time_unit;            /* in seconds */
  char decimal_mark;           /* '.' or ','; 0 if no time shows which */
} TuttiHeader;

/* Finds the columns among @names, which end with NULL. Returns: how many of the first five. */
int tutti_header_find (char *const *names, TuttiHeader *header);

/* Refuses a header without sizes or times, or with a column twice. */
gboolean tutti_header_check (char *const *names, const TuttiHeader *header, GError **error);

/* Adds the measurement in @cells, or counts the row as skipped. */
gboolean tutti_source_add_record (TuttiSource *source, const TuttiHeader *header,
                                  char *const *cells, int line, GError **error);
