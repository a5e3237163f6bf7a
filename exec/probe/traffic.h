/* The simple schedules that a probe times. */
#pragma once

#include "algos/schedule/schedule.h"

typedef enum {
  TUTTI_TRAFFIC_MOVE,   /* over each pair, from the input to the output */
  TUTTI_TRAFFIC_ECHO,   /* over each pair and back, one round after another */
  TUTTI_TRAFFIC_COPY,   /* on every rank, from the input to the output */
  TUTTI_TRAFFIC_REDUCE, /* likewise, adding the halves of the input */
} TuttiTrafficKind;

typedef struct {
  int from, to;
} TuttiPair;

typedef struct {
  TuttiTrafficKind kind;
  const TuttiPair *pairs;
  int n_pairs;
  uint64_t bytes;        /* a round; whole fp32 elements */
  int rounds;            /* each has its own part of the buffers, except in an echo */
  uint64_t span, offset; /* if not 0: the call has @span bytes, and this is its part at @offset */
} TuttiTraffic;

/* Borrows the pairs, of which at most one leads to each rank. */
TuttiSchedule *tutti_traffic_schedule (const TuttiTraffic *traffic, int rank, int n_ranks);

/* Returns: what the input must hold, and the output too. */
uint64_t tutti_traffic_extent (const TuttiTraffic *traffic);
