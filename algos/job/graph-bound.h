/* The tightest cut of a job in its cluster's graph. docs/internals/model.md has the argument. */
#pragma once

#include "algos/job/job.h"
#include "topologies/network/graph.h"

typedef enum {
  TUTTI_CUT_NONE,   /* no byte has to move */
  TUTTI_CUT_SET,    /* the links that leave a set of vertices */
  TUTTI_CUT_PARTS,  /* the links that leave or enter any of several parts, in an AllReduce */
  TUTTI_CUT_HOPS,   /* all links, with each block counted for each hop, by its length */
  TUTTI_CUT_SHARED, /* links that several devices share, with each block counted for each device */
} TuttiCutKind;

/* @bytes must cross links that have @bandwidth in all. */
typedef struct {
  TuttiCutKind kind;
  double bytes, bandwidth;
  int n_parts;
  const gboolean *has; /* by vertex, for a set; it lives as long as the cluster */
} TuttiGraphCut;

/* Holds for any paths in tutti_cluster_graph(), of any cluster. The search is done once for all
 * sizes of a call. */
TuttiGraphCut tutti_graph_cut (const TuttiJob *job);

/* Returns: the time of that cut, and the least latency between two devices. */
double tutti_graph_bound (const TuttiJob *job);
