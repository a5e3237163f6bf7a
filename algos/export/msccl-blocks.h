/* MSCCL thread blocks under construction: one for each peer and direction, and one for local work.
 * Steps are added in an order that would be right if run one by one, and get their dependencies
 * from the chunks that they touch. */
#pragma once

#include "algos/schedule/range.h"

typedef struct {
  const char *type;
  TuttiPiece source, target; /* an unused one is empty */
  int awaited_block, awaited_step;
  gboolean is_awaited;
} TuttiMscclBlockStep;

typedef struct {
  int send_peer, recv_peer;
  GArray *steps;  /* TuttiMscclBlockStep */
  GArray *passed; /* int: for each block, how many of its steps this one has waited for */
} TuttiMscclBlock;

typedef struct {
  GArray *blocks;                   /* TuttiMscclBlock */
  GArray *history[TUTTI_N_BUFFERS]; /* for each chunk named so far */
} TuttiMscclRank;

void tutti_msccl_rank_init (TuttiMscclRank *rank);
void tutti_msccl_rank_clear (TuttiMscclRank *rank);

/* A peer of -1 is none. */
void tutti_msccl_rank_add (TuttiMscclRank *rank, int send_peer, int recv_peer, const char *type,
                           TuttiPiece source, TuttiPiece target);
