/* Searches the layouts of a served model, and balances separate pools for prefill and decode. */
#pragma once

#include "sim/capacity/serving/serving.h"
#include "sim/capacity/step/search.h"

typedef struct {
  TuttiServing wanted; /* tp, ep, dp and pp may be TUTTI_OPEN */
  int most_devices;
  void (*progress) (double fraction, const char *what);
} TuttiServingSearch;

/* Returns: the replicas that an expert group of @ep devices spans. */
int tutti_serving_least_dp (int tp, int ep);

/* Returns: (transfer full): an array of at least one TuttiInstance that fits and meets the limits,
 * the one with the most requests a second for each device first. */
GArray *tutti_search_instances (const TuttiServingSearch *search, const TuttiSetup *setup,
                                GError **error);

/* One instance that decodes, with whatever prefills for it. */
typedef struct {
  TuttiInstance decode, prefill; /* the same if there is one pool */
  double transfer;               /* the seconds for one prompt's cache to get to the other pool */
  double n_prefills;             /* the further instances, which need not be a whole number */
  double n_devices, rate;        /* of them all; requests a second */
} TuttiService;

gboolean tutti_service_meets_limits (const TuttiService *service);

/* Both arrays hold TuttiInstance, the best first; @prefills is NULL if there is one pool.
 * Returns: (transfer full): a TuttiService for each of @instances. Those that meet the limits come
 * first, by their requests a second for each device. */
GArray *tutti_services_list (const GArray *instances, const GArray *prefills,
                             const TuttiSetup *setup, GError **error);
