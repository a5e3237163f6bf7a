#pragma once

#include "algos/packing/growth.h"
#include "algos/packing/packing.h"

/* Of a demand. */
#define TUTTI_MEAN_WEIGHT (1 << 14)
#define TUTTI_MAX_FORESTS 10

/* Data that a root must spread, or send to one receiver. */
typedef struct {
  int root, receiver;
  double size; /* once all are listed, its weight */
} TuttiDemand;

/* A part of a demand, with lists of paths: a tree by device, or the parts of a way. */
typedef struct {
  int demand, weight;
  TuttiIntList lists[2]; /* [1] is the one that data is reduced along */
} TuttiTreeShare;

struct TuttiPacking {
  TuttiOperator op;
  TuttiShape shape;
  TuttiShiftDigits digits;
  TuttiLinkPrices *prices;
  TuttiGrower *grower;
  TUTTI_LIST (TuttiDemand) demands;
  TUTTI_LIST (TuttiTreeShare) shares; /* in the order of their demands */
  TuttiIntList spare;
  const TuttiForest *forests[TUTTI_MAX_FORESTS];
  double work[TUTTI_MAX_FORESTS]; /* until each was made */
  uint64_t draws;
};

void tutti_packing_list_demands (TuttiPacking *packing, const TuttiCalls *calls);

/* Returns: the forest of the present shares. */
const TuttiForest *tutti_packing_export (const TuttiPacking *packing, gboolean has_streams,
                                         GError **error);
