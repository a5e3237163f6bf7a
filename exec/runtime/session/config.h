/* What a communicator is asked to be. An interface fills it in from its own settings. */
#pragma once

#include "algos/call/call.h"

/* Levels of determinism. Results always repeat; the strict level also reduces in rank order. */
#define TUTTI_NO_LEVEL (-1)
#define TUTTI_STRICT 2

#define TUTTI_MAX_COMM_NAME 128

typedef struct TuttiCommunicator TuttiCommunicator;

/* The algorithm that the user asks for, in one of two ways. */
typedef struct {
  const char *algo;      /* as --algo takes it */
  const char *levels[2]; /* templates inside a server and between servers */
} TuttiAlgoSetting;

/* The strings that it points to are interned, or NULL where nothing is asked. */
typedef struct {
  char name[TUTTI_MAX_COMM_NAME], label[TUTTI_MAX_COMM_NAME];
  char scratch_name[TUTTI_MAX_COMM_NAME]; /* a device's communicators with the same share one */
  const char *plan, *cluster, *record_folder;
  uint64_t buffer_bytes; /* 0 if not set */
  int deterministic;
  TuttiAlgoSetting algos[TUTTI_N_OPERATORS];
  const char *algo_text; /* that they were read from; all ranks must have the same */
  double split_ratio;    /* NAN if not set */
  double connect_timeout, exec_timeout;
  gint64 traffic_class, service_level; /* or TUTTI_UNCHANGED */
  uint64_t window_bytes;               /* the most memory that peers may map at once */
  const char *allowed_addresses;       /* of the only hosts that may take part, with commas */
  gboolean logs;
  gboolean avoids_shared_memory;

  /* What the interface's user calls these settings, for messages. */
  struct {
    const char *algo, *buffer, *split_ratio, *allowed_addresses;
  } names;
  /* Is called under the device's lock when the communicator goes. May be NULL. */
  void (*on_destroy) (TuttiCommunicator *comm);
} TuttiCommConfig;

/* Sets the defaults, and what TUTTI_PLAN, TUTTI_CLUSTER, TUTTI_RECORD and TUTTI_LOG say. */
void tutti_comm_config_init (TuttiCommConfig *config);
