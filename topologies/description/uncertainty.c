#include "topologies/description/description.h"

#define MAX_FACTOR 100
#define MAX_POWER 4

static void
read_range (TuttiReader *reader, TuttiErrorRange *range)
{
  range->low = tutti_field_number (reader, "low", 1.0 / MAX_FACTOR, 1, range->low);
  range->high = tutti_field_number (reader, "high", 1, MAX_FACTOR, range->high);
}

static void
read_ranges (TuttiReader *reader, TuttiErrorRanges *ranges)
{
  read_range (tutti_field_object (reader, "latency"), &ranges->latency);
  read_range (tutti_field_object (reader, "bandwidth"), &ranges->bandwidth);
}

TuttiUncertainty
tutti_uncertainty_read (TuttiReader *top)
{
  TuttiReader *reader = tutti_field_object (top, "uncertainty");
  TuttiUncertainty read = tutti_default_uncertainty;

  read_ranges (tutti_field_object (reader, "inside"), &read.inside);
  read_ranges (tutti_field_object (reader, "between"), &read.between);
  read.sends = tutti_field_number (reader, "sends", 1, MAX_POWER, read.sends);
  read.own_algorithms =
      tutti_field_number (reader, "own_algorithms", 1, MAX_FACTOR, read.own_algorithms);
  read.beyond = tutti_field_number (reader, "beyond", 1, MAX_FACTOR, read.beyond);
  return read;
}

TuttiErrorRange
tutti_step_interval_read (TuttiReader *device)
{
  /* Assumed, for a device whose steps were never compared with real ones. */
  TuttiErrorRange range = { 0.7, 1.6 };

  read_range (tutti_field_object (device, "step_interval"), &range);
  return range;
}
