/* What libtutti-nccl keeps beside each of the program's communicators. The program holds the
 * library's own handle, so functions that we do not intercept work on it as ever. */
#pragma once

#include "exec/api/nccl/library.h"
#include "exec/gpu/communicator.h"
#include "exec/gpu/driver.h"
#include "exec/gpu/rounds/allowance.h"
#include "exec/runtime/core/recorder.h"

#include <pthread.h>
#include <stdatomic.h>

/* What the environment asks for. It lasts as long as the process. */
typedef struct {
  const TuttiPlan *plan; /* or NULL */
  const char *terms;     /* all that decides a schedule, in words */
  const char *failure;   /* why the settings cannot be followed, or NULL */
  const char *record_folder, *host_id;
  int timeout;
  gboolean logs;
  int job_size, job_offset; /* if a program tells them: rank r is r + job_offset of the job */
} TuttiShimSettings;

typedef struct TuttiShimComm TuttiShimComm;

struct TuttiShimComm {
  TuttiNcclComm handle;
  TuttiShimSettings settings;

  /* Until the ranks have agreed, a thread of its own has these. They do not change afterwards. */
  int rank, n_ranks, device;
  uint64_t id;      /* the same on all ranks */
  gboolean is_idle; /* no rank has a plan, records or logs */
  TuttiTeam *team;  /* NULL if it has no place in a plan */
  TuttiShape shape;
  TuttiSelector selector;
  TuttiGpuCommunicator *executor; /* NULL if it lowers nothing */
  TuttiRecorder *recorder;
  TuttiGpuContext context;
  TuttiCuStream stream; /* these two are for the ranks' exchange */
  TuttiCuPointer buffer;

  /* The thread that makes the calls has these. */
  GHashTable *log_lines;
  TuttiAllowance *allowance;
  gboolean has_warned;

  pthread_mutex_t lock; /* guards the rest, and is taken before a child's */
  pthread_cond_t settled;
  _Atomic TuttiNcclResult state; /* in progress until the ranks have agreed */
  char *failure;
  double deadline;       /* of the exchange that is going on, or infinity */
  atomic_bool is_closed; /* the handle is gone, or about to go */
  TuttiNcclComm *out;    /* where the program wants a child's handle, once it has settled */
  GPtrArray *children;   /* that were not settled when last seen */
  atomic_bool has_children;
  GPtrArray *slots; /* where the library writes the children's handles, at any time */
};

/* The plan is that of @path, or for NULL that of TUTTI_PLAN. */
TuttiShimSettings tutti_shim_settings (const char *path);

/* Returns: (transfer none): the plan as it was when the process first read @path. */
const TuttiPlan *tutti_shim_load_plan (const char *path, GError **error);

/* Returns: whether any plan so far lowers calls, or calls are recorded or logged. */
gboolean tutti_shim_holds_groups (void);

TuttiShimComm *tutti_shim_comm_new (TuttiShimSettings settings);
TuttiShimComm *tutti_shim_comm_ref (TuttiShimComm *comm);
void tutti_shim_comm_unref (void *comm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiShimComm, tutti_shim_comm_unref)

void tutti_shim_comm_register (TuttiShimComm *comm);
void tutti_shim_comm_unregister (TuttiShimComm *comm);

/* Returns: (transfer full): NULL for a handle that we do not know. */
TuttiShimComm *tutti_shim_comm_find (TuttiNcclComm handle);

/* Ends the setting up, unless it has ended. A @failure is reported. */
void tutti_shim_comm_settle (TuttiShimComm *comm, TuttiNcclResult state, const char *failure);

/* Returns: the state, which is also in progress while a child's is. */
TuttiNcclResult tutti_shim_comm_poll (TuttiShimComm *comm);

/* Returns: what the library's ncclCommGetAsyncError() says. */
TuttiNcclResult tutti_shim_library_state (TuttiShimComm *comm);

/* Returns: the state, once it is no longer in progress. */
TuttiNcclResult tutti_shim_comm_wait (TuttiShimComm *comm);

/* Returns: success if the program may call @function now, and else a reported error. */
TuttiNcclResult tutti_shim_comm_check (TuttiShimComm *comm, const char *function);

/* From now on, none of our threads begins a call on the handle. */
void tutti_shim_comm_close (TuttiShimComm *comm);
