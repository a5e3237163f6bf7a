/* Runs a job whose ranks are threads or children of the test. cmocka's assertions belong to the
 * main thread, so ranks use glib's, which abort. */
#pragma once

#include "algos/job/job.h"
#include "exec/bench/checked.h"
#include "exec/runtime/core/cache.h"

#define RIG_SCRATCH ((uint64_t) 4 << 20)

#define rig_assert_says(error, text)                                                               \
  do {                                                                                             \
    if ((error) == NULL || strstr ((error)->message, text) == NULL)                                \
      g_error ("expected \"%s\", got: %s", text, (error) != NULL ? (error)->message : "no error"); \
  } while (0)

typedef struct {
  int nodes, per_node;
  const TuttiTransport *transport; /* NULL: shared memory in a node, TCP between them */
  double timeout;                  /* 0 is long */
  const void *data;
  gboolean processes; /* in place of threads, which read each other's buffers */
} RigJob;

typedef struct {
  const RigJob *job;
  int rank, size;
  const TuttiCluster *cluster;
  TuttiEngine *engine;
  TuttiComm *comm;
  TuttiCache *cache;
  void *scratch;
  TuttiChoice choice; /* for calls that the cache has not seen */
  struct RigShared *shared;
} RigRank;

typedef void (*RigMain) (RigRank *rank);

void rig_run (RigJob job, RigMain rank_main);

/* Waits for all ranks, without driving the engine. */
void rig_meet (RigRank *rank);

/* All ranks call this, in a job of threads. */
void rig_end_server (RigRank *rank);

/* Chooses the choice of the RigRank @data. */
gboolean rig_choose (void *data, const TuttiCall *call, TuttiChoice *choice, GError **error);

/* Frees the rank's engine early. */
void rig_leave (RigRank *rank);

/* These fill in the call's rank and size. The first two must succeed. */
void rig_call (RigRank *rank, TuttiCall call, const void *input, void *output);
TuttiPrepared *rig_start (RigRank *rank, TuttiCall call, const void *input, void *output);
GError *rig_try (RigRank *rank, TuttiCall call, const void *input, void *output);

/* Waits for a task that must succeed, and releases it. */
void rig_finish (RigRank *rank, TuttiPrepared *prepared);

void rig_barrier (RigRank *rank);

/* Starts to pass @bytes of @data from the @sender to the other of two ranks. */
TuttiPrepared *rig_start_message (RigRank *rank, int sender, void *data, size_t bytes);

/* A task of one loop, which @write writes, on @count int32. */
TuttiTask *rig_task (RigRank *rank, TuttiOperator op, uint64_t count,
                     void (*write) (TuttiBuilder *builder, uint64_t loop, void *state));

/* Runs @job twice on a communicator with the new @id, and checks every element and the guards. */
void rig_check_job (RigRank *rank, const TuttiJob *job, uint64_t id, const char *name);
