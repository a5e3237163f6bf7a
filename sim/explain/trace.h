/* A timeline in the Chrome trace format, which Perfetto opens. Each device is a process. Slices
 * that overlap go on separate tracks. */
#pragma once

#include "algos/schedule/schedule.h"

typedef enum {
  TUTTI_TRACK_LOCAL,
  TUTTI_TRACK_SEND,
  TUTTI_TRACK_RECV,
  TUTTI_TRACK_CALL, /* these two are for workloads */
  TUTTI_TRACK_STEP,
  TUTTI_N_TRACK_KINDS
} TuttiTrackKind;

extern const char *const tutti_track_names[];

typedef struct {
  int device;
  TuttiTrackKind track;
  const char *name;
  double start, end;
  const TuttiOp *op; /* or NULL */
  uint64_t bytes;
  int peer_device; /* on the tracks of transfers */
  uint64_t arrow;  /* the same number for the two ends of a transfer */
} TuttiSlice;

/* Takes the slices of a simulation as they end. A NULL @add takes none. */
typedef struct {
  void (*add) (void *data, const TuttiSlice *slice);
  void *data;
} TuttiSliceSink;

typedef struct TuttiTrace TuttiTrace;

/* Slices go to a nameless temporary file until tutti_trace_save(). */
TuttiTrace *tutti_trace_new (const TuttiCluster *cluster, GError **error);
void tutti_trace_free (TuttiTrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTrace, tutti_trace_free)

/* The function of a sink whose data is a trace. */
void tutti_trace_add (void *trace, const TuttiSlice *slice);

/* Ends the trace, and replaces @path with it in one step. */
gboolean tutti_trace_save (TuttiTrace *trace, const char *path, GError **error);
