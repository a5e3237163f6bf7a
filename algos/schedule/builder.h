/* How algorithms write a schedule. The builder derives each operation's dependencies from the
 * ranges that it reads and writes, so operations are simply listed in an order that would be right
 * if run one by one. It drops empty operations and copies onto themselves (returning TUTTI_NO_OP),
 * and maps in-place calls onto one buffer. After a fault it ignores the rest of the loop, and
 * tutti_schedule_loop() reports it. */
#pragma once

#include "algos/schedule/schedule.h"

/* The k-th send to a rank on a channel meets that rank's k-th receive on it. */
typedef struct {
  int rank;
  TuttiLane lane;
  int channel; /* 0 to 65535 */
} TuttiPeer;

const TuttiCall *tutti_builder_call (const TuttiBuilder *builder);

/* Ranges last as long as the loop being written. Longer ones are assembled piece by piece. */
TuttiRange tutti_builder_range (TuttiBuilder *builder, TuttiBuffer buffer, uint64_t offset,
                                uint64_t length);
void tutti_builder_add_piece (TuttiBuilder *builder, TuttiPiece piece);
TuttiRange tutti_builder_take_range (TuttiBuilder *builder);

TuttiOpId tutti_builder_send (TuttiBuilder *builder, TuttiPeer to, TuttiRange source);
TuttiOpId tutti_builder_recv (TuttiBuilder *builder, TuttiPeer from, TuttiRange target);
/* The same, with the promise that one reduce reads @target, whole, and that nothing else does. */
TuttiOpId tutti_builder_recv_for_reduce (TuttiBuilder *builder, TuttiPeer from, TuttiRange target);
TuttiOpId tutti_builder_recv_reduce (TuttiBuilder *builder, TuttiPeer from, TuttiRange target,
                                     TuttiRange source);
TuttiOpId tutti_builder_reduce (TuttiBuilder *builder, TuttiRange target, const TuttiRange *sources,
                                int n_sources);
TuttiOpId tutti_builder_copy (TuttiBuilder *builder, TuttiRange target, TuttiRange source);

/* Divides @sum by the rank count if the call asks for an average. */
void tutti_builder_average (TuttiBuilder *builder, TuttiRange sum);

/* An empty transfer: TUTTI_OP_SEND or TUTTI_OP_RECV. */
TuttiOpId tutti_builder_signal (TuttiBuilder *builder, TuttiOpKind kind, TuttiPeer peer);

/* The next operation also needs @earlier, which may be TUTTI_NO_OP. */
void tutti_builder_after (TuttiBuilder *builder, TuttiOpId earlier);

/* Every send from now on needs @earlier, until the next gate or the end of the loop. */
void tutti_builder_gate (TuttiBuilder *builder, TuttiOpId earlier);

/* Returns: the id that the next operation will get. */
TuttiOpId tutti_builder_mark (const TuttiBuilder *builder);

/* Returns: an operation that completes with all of this loop's sends from @mark on. */
TuttiOpId tutti_builder_join_sends (TuttiBuilder *builder, TuttiOpId mark);

void tutti_builder_fence (TuttiBuilder *builder);

/* For lowering: the operations from now on, if there are any, are one launch behind a fence,
 * whose tag is @number. */
void tutti_builder_launch (TuttiBuilder *builder, TuttiLaunchKind launch, uint64_t number);

/* In a reduced schedule: each operation from now on stands for @steps, until this is called with 0.
 */
void tutti_builder_merge (TuttiBuilder *builder, double steps);

/* Returns: how many of a ring's @n_steps to write, which only a reduced schedule makes fewer. Begin
 * each with the second function, counting from 0, and end the ring by merging 0 steps. A step is
 * one send, and one receive that the next step's send needs. */
int tutti_builder_ring_steps (const TuttiBuilder *builder, int n_steps);
void tutti_builder_ring_step (TuttiBuilder *builder, int step, int n_steps);

/* Returns: NULL unless a reduced schedule is being written. */
const struct TuttiReducedForm *tutti_builder_reduced_form (const TuttiBuilder *builder);

/* Names the operations from now on. @label must outlive the schedule. */
void tutti_builder_label (TuttiBuilder *builder, const char *label);

void tutti_builder_fault (TuttiBuilder *builder, const char *format, ...) G_GNUC_PRINTF (2, 3);
