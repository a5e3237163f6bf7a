/* Fields of a cluster file, with the limits that keep predictions finite. */
#pragma once

#include "base/text/reader.h"

#define TUTTI_MIN_EFFICIENCY 0.001
#define TUTTI_MAX_FACTOR 1000

#define TUTTI_MAX_SECONDS 3600.0

double tutti_field_positive (TuttiReader *reader, const char *key, TuttiUnit unit, double fallback);
double tutti_field_rate (TuttiReader *reader, const char *key, double fallback);
double tutti_field_time (TuttiReader *reader, const char *key, double fallback);
double tutti_field_efficiency (TuttiReader *reader, const char *key, double fallback);

/* Returns: the count at @path of a description, or 0 if it holds no valid one. */
int tutti_description_count (const cJSON *json, const char *path);
