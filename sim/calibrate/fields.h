/* The fields that calibration may change, and what is believed of them before any measurement. */
#pragma once

#include "topologies/cluster/cluster.h"

#define TUTTI_MAX_FIELDS 56
#define TUTTI_MAX_SWITCHES 4

typedef enum {
  TUTTI_FIELD_TIME,
  TUTTI_FIELD_RATE,
  TUTTI_FIELD_SHARE,
} TuttiFieldKind;

typedef struct {
  const char *path;
  TuttiFieldKind kind;
  double prior;
  double spread; /* the standard deviation of its logarithm; for a share, of its log-odds */
  int leader;    /* an earlier field whose departure from its prior moves this prior, or -1 */
  double pull;   /* by which power */
  double own;    /* the cluster's own value, or NAN */
} TuttiField;

/* A field with two values, in JSON. */
typedef struct {
  const char *path, *values[2];
  double doubt; /* what the second value must gain in the fit's cost */
  /* Fields with this text in their path play no part while the switch has value @idle_at. */
  const char *idles;
  unsigned idle_at;
} TuttiSwitch;

typedef struct {
  const TuttiCluster *cluster;
  gboolean for_vendor; /* else all measurements are of tutti's own algorithms */
  int n_fields, n_switches;
  TuttiField fields[TUTTI_MAX_FIELDS];
  TuttiSwitch switches[TUTTI_MAX_SWITCHES];
} TuttiFields;

/* A value for each: all zero is the prior. */
typedef struct {
  double steps[TUTTI_MAX_FIELDS]; /* from the prior, in spreads */
  unsigned switched;              /* a bit for each switch that has its second value */
  /* Those that the measurements do not determine, and that therefore take no step. */
  gboolean is_kept[TUTTI_MAX_FIELDS];
} TuttiGuess;

/* Lists the fields of @cluster that the @measurements, of its library or of tutti, depend on. */
void tutti_fields_list (TuttiFields *fields, const TuttiCluster *cluster,
                        const GArray *measurements);

gboolean tutti_field_matters (const TuttiFields *fields, const TuttiGuess *guess, int index);

/* Returns: (transfer full): the value of field @index, for a file. */
char *tutti_fields_format (const TuttiFields *fields, const TuttiGuess *guess, int index);

/* Returns: (transfer full): the cluster's description with @guess, exact or as it is formatted. */
cJSON *tutti_fields_apply (const TuttiFields *fields, const TuttiGuess *guess, gboolean rounded);

/* Returns: (transfer full): the path of the fast_launch beside the launch at @path, or NULL. */
char *tutti_path_of_fast_launch (const cJSON *json, const char *path);
