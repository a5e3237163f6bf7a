/* Measures the machines of a job through its engine. */
#pragma once

#include "exec/engine/engine.h"
#include "topologies/cluster/cluster.h"

/* The links inside a node, or those between nodes. */
typedef struct {
  double bandwidth, latency;
  TuttiHandling handling;
  gboolean is_processor_bound; /* the ranks' own work limits it, and no link */
} TuttiLinkFindings;

typedef struct {
  int nodes, devices_per_node;
  TuttiLinkFindings intra, nic;
  gboolean is_mesh;
  int nics_per_node;
  gboolean has_one_port; /* a rank's traffic inside and outside its node takes the same link */
  double launch, operation, copy, reduce;
  double core_share; /* of a core, that each rank has */
  int n_caches;
  TuttiHostCache caches[TUTTI_MAX_CACHES];
  GPtrArray *notes; /* text on what the other fields cannot express */
} TuttiFindings;

/* Returns: (transfer full): a cluster file's content. */
cJSON *tutti_findings_describe (const TuttiFindings *findings);

typedef struct {
  int devices_per_node;
  gboolean finds_nodes; /* if that is 1: links that differ may show larger nodes */
  double timeout;
  /* Called on every rank before any of them returns. */
  gboolean (*report) (const TuttiFindings *findings, int rank, void *data, GError **error);
  void *data;
} TuttiProbeRules;

/* All ranks call it with the same rules, on an engine that has had no communicator. */
gboolean tutti_probe (TuttiEngine *engine, const TuttiProbeRules *rules, GError **error);
