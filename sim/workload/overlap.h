/* Finds how much two calls slow each other, by running both on one world. */
#pragma once

#include "sim/workload/times.h"

gboolean tutti_overlap (const TuttiTiming *const timings[2], TuttiSlowdown slowdowns[2],
                        GError **error);
