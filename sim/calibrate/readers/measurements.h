/* Measured times of collectives, read from CSV files, from nccl-tests, rccl-tests and HCCL Test
 * logs, and from the output of `tutti run`. docs/reference/measurements.md has the formats. */
#pragma once

#include "algos/call/call.h"
#include "algos/recipe/choice.h"

#define TUTTI_MAX_MEASUREMENTS_BYTES (64 << 20)

/* A plain value: its strings are interned. */
typedef struct {
  TuttiOperator op;
  int nodes, devices_per_node;
  uint64_t bytes;   /* the larger of a rank's two buffers, as in a request; 0 only for a barrier */
  double seconds;   /* above 0; the out-of-place time where a log has both */
  TuttiDtype dtype; /* fp32 if unsaid; one of the same size for a type that tutti lacks */
  TuttiChoice choice; /* what `tutti run` ran; auto (a NULL algo) for a vendor's library */
  const char *file;
  int line; /* from 1; in JSON, the result's place in its list */
} TuttiMeasurement;

/* For what a file does not say. Start from tutti_measurement_defaults_none(). */
typedef struct {
  TuttiOperator op;            /* TUTTI_N_OPERATORS: none */
  int nodes, devices_per_node; /* 0: none */
  /* The size of the cluster's nodes, or 0. The last resort for dividing a known number of ranks
   * into nodes: they are filled in turn. */
  int node_size;
} TuttiMeasurementDefaults;

static inline TuttiMeasurementDefaults
tutti_measurement_defaults_none (void)
{
  return (TuttiMeasurementDefaults){ .op = TUTTI_N_OPERATORS };
}

/* Lines that gave no measurement. Headings, comments and blank lines are not counted. */
typedef struct {
  int foreign;     /* a log's debug output, warnings and the like */
  int broken;      /* a log's rows that are cut short or garbled */
  int empty;       /* rows of 0 bytes, or with no time */
  int wrong;       /* rows whose check of the result failed */
  int unsupported; /* rows of an operator or a grouping that cannot be simulated, such as gather */
} TuttiSkipped;
