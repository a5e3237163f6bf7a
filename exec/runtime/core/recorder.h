/* Writes one rank's calls for `tutti replay`. docs/reference/workloads.md describes the file. */
#pragma once

#include "algos/call/call.h"

typedef struct TuttiRecorder TuttiRecorder;

/* Makes @folder if need be, and starts the rank's file in it afresh. Refuses one that is in use.
 * The recorder lasts for good. */
TuttiRecorder *tutti_recorder_new (const char *folder, int rank, int n_ranks, GError **error);

/* @group is the same on all ranks of the call, and differs between the job's communicators. The
 * times are from tutti_now(). */
void tutti_recorder_add (TuttiRecorder *recorder, uint64_t group, const TuttiCall *call,
                         double start, double end);

/* Fails if anything so far could not be written. The program's exit flushes too. */
gboolean tutti_recorder_flush (TuttiRecorder *recorder, GError **error);
