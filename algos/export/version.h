/* The version of the library that is to read an export. */
#pragma once

#include <glib.h>

/* Ordered part by part. All zeros is a version that is not known, and comes before any other. */
typedef struct {
  int major, minor, patch;
  enum { TUTTI_ALPHA, TUTTI_BETA, TUTTI_CANDIDATE, TUTTI_RELEASE } stage;
  int number; /* within the stage */
} TuttiVersion;

/* Reads such texts as "2.27.5-1", "9.2.0-beta.2" and "8.3.RC1". */
gboolean tutti_version_parse (const char *text, TuttiVersion *version, GError **error);

gboolean tutti_version_is_before (TuttiVersion a, TuttiVersion b);
