/* explain.c takes notes during the simulation; path.c sums them up. */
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

/* @last may be NULL. */
void tutti_explain_path (const TuttiLeg *last, TuttiExplanation *explanation);
