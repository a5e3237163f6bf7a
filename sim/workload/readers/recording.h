/* A recording as it has been read, before it becomes a workload. */
#pragma once

#include "sim/workload/workload.h"

typedef struct {
  GArray *ranks; /* of int; -1 for a member that no file has shown */
  int number;
  int communicator; /* or -1 */
} TuttiRecordedGroup;

typedef struct {
  TuttiRecordedGroup *group;
  TuttiRequest request;
  GArray *blocks; /* of TuttiBlock, sends first */
  int n_sends;
  int64_t start, end; /* nanoseconds */
  TuttiActionId done;
} TuttiRecordedCall;

typedef struct {
  int n_ranks;
  GHashTable *groups; /* by id */
  GPtrArray *calls;   /* for each rank a GArray of TuttiRecordedCall */
  int cut_rank;       /* the first whose file ends in half a line; or -1 */
} TuttiRecording;

/* A rank that is killed loses its last calls, so drops what the others did with it in those.
 * Returns: (transfer full): a warning, or NULL if the recording is whole. */
char *tutti_recording_trim (TuttiRecording *recording);
