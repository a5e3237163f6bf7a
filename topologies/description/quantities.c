#include "topologies/description/quantities.h"

#include "topologies/cluster/cluster.h"

/* Wide enough for any what-if, and narrow enough that no predicted time overflows. */
#define MIN_RATE 1.0
#define MAX_RATE 1e24

double
tutti_field_positive (TuttiReader *reader, const char *key, TuttiUnit unit, double fallback)
{
  const double value = tutti_field_quantity (reader, key, unit, fallback);

  if (tutti_field_json (reader, key) != NULL && (value < MIN_RATE || value > MAX_RATE)) {
    g_autofree char *least = tutti_quantity_format (MIN_RATE, unit);
    tutti_reader_refuse (reader, key, "must be from %s to %g times that", least, MAX_RATE);
  }
  return value;
}

double
tutti_field_rate (TuttiReader *reader, const char *key, double fallback)
{
  return tutti_field_positive (reader, key, TUTTI_BYTES_PER_SECOND, fallback);
}

double
tutti_field_time (TuttiReader *reader, const char *key, double fallback)
{
  const double seconds = tutti_field_quantity (reader, key, TUTTI_SECONDS, fallback);

  if (seconds > TUTTI_MAX_SECONDS)
    tutti_reader_refuse (reader, key, "must be at most %g s", TUTTI_MAX_SECONDS);
  return seconds;
}

double
tutti_field_efficiency (TuttiReader *reader, const char *key, double fallback)
{
  return tutti_field_number (reader, key, TUTTI_MIN_EFFICIENCY, 1, fallback);
}

int
tutti_description_count (const cJSON *json, const char *path)
{
  gint64 count = 0;

  return tutti_json_integer (tutti_json_at (json, path), &count) && count >= 1 &&
                 count <= TUTTI_MAX_DEVICES
             ? (int) count
             : 0;
}
