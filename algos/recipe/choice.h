/* An algorithm with its settings: what options ask for, what `tune` finds, and what plans store.
 * A plain value. Start from tutti_choice_open(), in which everything is left open. */
#pragma once

#include "topologies/groups/matcher.h"

#include <math.h>

#define TUTTI_DEFAULT_BUFFER ((uint64_t) 200 << 20)
#define TUTTI_MAX_PARAMETERS 8

/* All strings here are interned (g_intern_string). */
typedef struct {
  const char *name;
  double value;
} TuttiSetting;

typedef struct {
  const char *algo;   /* "ring", "parallel{nhr,nhr}" or a .xml or .so file; NULL is the default */
  const char *digest; /* the SHA-256 that such a file must have, in hex; NULL for any */
  gboolean is_from_plan; /* only a plan names that file, and the user has not */
  TuttiMatcher matcher;
  TuttiEngineKind engine;
  double split;        /* NAN is open */
  uint64_t loop_bytes; /* 0 is what the scratch allows */
  int n_settings;      /* values for the algorithm's own parameters */
  TuttiSetting settings[TUTTI_MAX_PARAMETERS];
  const struct TuttiForest *forest; /* of `synth`, interned; NULL until a job has found one */
} TuttiChoice;

static inline TuttiChoice
tutti_choice_open (void)
{
  return (TuttiChoice){ .matcher = TUTTI_MATCHER_DEFAULT,
                        .engine = TUTTI_ENGINE_DEFAULT,
                        .split = NAN };
}

/* The library's own collective, with nothing forced but perhaps the @engine. */
TuttiChoice tutti_choice_vendor (TuttiEngineKind engine);

gboolean tutti_choice_is_auto (const TuttiChoice *choice);
gboolean tutti_choice_is_vendor (const TuttiChoice *choice);

/* Adds or replaces a setting. Returns: FALSE if there are too many. */
gboolean tutti_choice_set (TuttiChoice *choice, const char *name, double value);

/* Returns: the setting called @name, or NAN. */
double tutti_choice_get (const TuttiChoice *choice, const char *name);

/* Returns: @base with all that @overrides does not leave open. Another algorithm inherits only the
 * matcher and the engine. */
TuttiChoice tutti_choice_override (const TuttiChoice *base, const TuttiChoice *overrides);

gboolean tutti_choice_equal (const TuttiChoice *a, const TuttiChoice *b);
