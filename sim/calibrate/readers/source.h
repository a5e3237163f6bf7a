/* What the readers of measurements share: a file that is being read, and its defaults. */
#pragma once

#include "base/text/json.h"
#include "base/text/pattern.h"
#include "sim/calibrate/readers/measurements.h"

/* Operators that benchmarks have and tutti lacks follow its own. */
enum { TUTTI_NO_OPERATOR = -1, TUTTI_GATHER = TUTTI_N_OPERATORS, TUTTI_HYPERCUBE };

/* Zero is unknown. */
typedef struct {
  int nodes, devices_per_node;
} TuttiSize;

typedef struct {
  const char *path; /* interned */
  const TuttiMeasurementDefaults *defaults;
  int named_op; /* what the file's name says */
  TuttiSize named_size;
  GArray *measurements;
  TuttiSkipped skipped;
} TuttiSource;

/* What a file shows of the ranks that made a measurement. */
typedef struct {
  TuttiSize size;
  int least_ranks, most_ranks;
} TuttiRanksSeen;

#define TUTTI_ANY_RANKS ((TuttiRanksSeen){ .least_ranks = 1, .most_ranks = TUTTI_MAX_DEVICES })

/* Also reads programs' names, such as all_reduce_perf. Returns: TUTTI_NO_OPERATOR if it is none. */
int tutti_operator_called (const char *name);

/* Knows the benchmarks' names too. Returns: -1 if it is none. */
int tutti_dtype_called (const char *name);

void tutti_source_read_name (TuttiSource *source);

/* Returns: the operator of the defaults, or else of the file's name, if it is among the bits
 * @possible; else TUTTI_NO_OPERATOR. */
int tutti_source_operator (const TuttiSource *source, unsigned possible);

/* Completes @seen from the defaults or the file's name, and refuses to guess. */
gboolean tutti_source_size (const TuttiSource *source, TuttiRanksSeen seen, TuttiSize *size,
                            GError **error);

/* The readers of the formats. Their errors start with the line, and not with the path. */
gboolean tutti_text_is_log (const char *text);
gboolean tutti_source_read_log (TuttiSource *source, const char *text, GError **error);
gboolean tutti_source_read_table (TuttiSource *source, const char *text, GError **error);
gboolean tutti_source_read_json (TuttiSource *source, const char *text, GError **error);
gboolean tutti_json_is_nccl (const cJSON *json);
gboolean tutti_source_read_nccl_json (TuttiSource *source, const cJSON *json, GError **error);
