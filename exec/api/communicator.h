/* What is behind an HcclComm. Apart from what never changes, it is used under its device's lock.
 *
 *   communicator.c   its life, and its scratch
 *   choose.c         which algorithm a call gets
 *   operation.c      a call on its stream
 *   log.c            TUTTI_LOG */
#pragma once

#include "exec/api/report.h"
#include "exec/api/session.h"
#include "exec/runtime/cache.h"
#include "hccl/hccl.h"

typedef struct TuttiCommunicator TuttiCommunicator;
typedef struct TuttiOperation TuttiOperation;

/* Calls are chosen for in one of three ways, each with its own cache. */
typedef enum {
  TUTTI_AS_ASKED,
  TUTTI_IN_RANK_ORDER, /* the same, but strictly deterministic */
  TUTTI_INTERNAL,      /* the library's own calls: by `auto`, and not logged */
  TUTTI_N_SELECTION_MODES
} TuttiSelectionMode;

typedef struct {
  TuttiCommunicator *comm;
  TuttiLimits limits;
  TuttiCache *cache; /* NULL until it is used */
} TuttiChooser;

/* It grows to what the calls need. Communicators with one hcclBufferName share it. */
typedef struct {
  void *start;
  size_t bytes;
  int n_users;
  gboolean is_busy;
} TuttiScratch;

/* Keeps calls in the order in which they were made, whatever their streams. */
typedef struct {
  uint64_t next_ticket, served_ticket;
} TuttiQueue;

struct TuttiCommunicator {
  TuttiHandle handle;
  TuttiDevice *device;
  int rank, size;
  TuttiSession *session;
  int *members; /* ranks of the session */
  gboolean is_sub;
  TuttiTeam *team;
  TuttiSettings settings; /* with its name, its buffer and its level filled in */

  TuttiComm *core; /* replaced when it is revived */
  uint64_t id;
  unsigned n_aborts; /* of the device, when the core was made */
  TuttiChooser choosers[TUTTI_N_SELECTION_MODES];
  TuttiScratch *scratch;
  TuttiScratch fallback; /* for a call that finds the scratch in use by another communicator */
  gboolean is_suspended;

  uint64_t n_submitted;
  _Atomic uint64_t n_ended;
  TuttiQueue collectives; /* each waits for the one before to end */
  TuttiQueue *messages;   /* two a peer, one each way; each waits for the one before to start */
  TuttiOperation *spare;
  int n_spare;
  _Atomic uint32_t n_skipped; /* collectives that were empty or refused; needs no lock */

  unsigned warnings; /* that have been given */
  GHashTable *log_lines;
  gboolean has_set_range;
  GSList *windows;
};

extern TuttiHandleKind tutti_communicator_kind;

/* @call names the public function, for the message. */
static inline HcclResult
tutti_communicator_get (const char *call, HcclComm handle, TuttiCommunicator **comm)
{
  if (G_LIKELY ((*comm = tutti_handle_check (handle, &tutti_communicator_kind)) != NULL))
    return HCCL_SUCCESS;
  if (handle == NULL)
    return tutti_reject (HCCL_E_PTR, "%s: comm is NULL", call);
  return tutti_reject (HCCL_E_PARA, "%s: comm is no communicator, or has been destroyed", call);
}

/* communicator.c. These take the device's lock. */
/* @members is NULL for all of the session. @id tells sub-communicators of the same members apart.
 */
HcclResult tutti_communicator_new (TuttiSession *session, const TuttiSettings *settings,
                                   const int *members, int size, uint64_t id, HcclComm *handle);
HcclResult tutti_communicator_destroy (HcclComm handle);
TuttiCommunicator *tutti_communicator_find (TuttiDevice *device, const char *name);

/* These need the lock. The first fails the calls that remain, and starts afresh. */
gboolean tutti_communicator_revive (TuttiCommunicator *comm, GError **error);
gboolean tutti_scratch_reserve (const TuttiCommunicator *comm, TuttiScratch *scratch, size_t bytes,
                                GError **error);

/* choose.c */
TuttiCache *tutti_communicator_cache (TuttiCommunicator *comm, TuttiSelectionMode mode);
/* Gives the choice for @call, and where it comes from. */
gboolean tutti_choose (TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice,
                       const char **source, GError **error);

/* log.c */
void tutti_log_call (TuttiChooser *chooser, const TuttiCall *call, const TuttiPrepared *prepared);

/* hccl-control.c. Returns: the level of determinism for a communicator whose settings have none. */
int tutti_default_determinism (TuttiDevice *device);

/* hccl-ranges.c and hccl-windows.c, under the lock, for a communicator that is going. */
void tutti_ranges_forget (TuttiCommunicator *comm);
void tutti_windows_forget (TuttiCommunicator *comm);
