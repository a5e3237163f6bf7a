/* explain.c takes notes during the simulation; path.c and links.c sum them up. */
#pragma once

#include "sim/explain/explain.h"

/* The time from the end of the leg @before, or from 0, to @end. */
typedef struct TuttiLeg {
  const struct TuttiLeg *before;
  const char *label; /* interned */
  TuttiOpId id;      /* TUTTI_NO_OP in a launch */
  double end;
  int device, next_device; /* they differ in a transfer */
  TuttiOpKind kind;
  TuttiCause cause;
} TuttiLeg;

/* All that one device sent to another on one lane. */
typedef struct {
  uint64_t key;
  int from, to;
  TuttiLane lane;
  double bytes, work;
} TuttiPairTraffic;

/* @last may be NULL. */
void tutti_explain_path (const TuttiLeg *last, TuttiExplanation *explanation);

void tutti_explain_links (const TuttiCluster *cluster, const GPtrArray *traffic, double seconds,
                          TuttiExplanation *explanation);

/* For tables whose keys start with a uint64_t. */
guint tutti_explain_hash (gconstpointer key);
