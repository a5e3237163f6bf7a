/* The network models of a reference run. */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

typedef enum {
  /* tutti's rules: a message waits for its latency and its turn, and then gets a fair share. */
  TUTTI_MODEL_FLUID,
  /* SimGrid's, with its own constants. A message is a transfer of its own, latency included. */
  TUTTI_MODEL_RAW,
  TUTTI_MODEL_CM02,
  TUTTI_MODEL_LV08,
  TUTTI_MODEL_SMPI,
  TUTTI_N_NETWORK_MODELS
} TuttiNetworkModel;

/* Ends with NULL. */
extern const char *const tutti_network_model_names[];

G_END_DECLS
