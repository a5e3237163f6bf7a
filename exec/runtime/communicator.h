/* A communicator as a program holds it. Apart from what never changes, it is used under its
 * device's lock.
 *
 *   communicator.c   its life, and its scratch
 *   choose.c         which algorithm a call gets
 *   operation.c      a call on its stream
 *   log.c            TUTTI_LOG and TUTTI_RECORD */
#pragma once

#include "exec/runtime/core/cache.h"
#include "exec/runtime/session/session.h"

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

/* It grows to what the calls need. Communicators with one scratch_name share it. */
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
  TuttiCommConfig config; /* with its name, its buffer and its level filled in */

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
};

extern TuttiHandleKind tutti_communicator_kind;

static inline gboolean
tutti_communicator_shares_host (const TuttiCommunicator *comm, int rank)
{
  const TuttiEngine *engine = comm->session->engine;

  return tutti_engine_card (engine, comm->members[rank])->host ==
         tutti_engine_card (engine, comm->members[comm->rank])->host;
}

#define TUTTI_NO_COMMUNICATOR "comm is no communicator, or has been destroyed"

/* communicator.c. Fails if @comm has been destroyed. @call names the caller, for the message. */
gboolean tutti_communicator_check (const char *call, const TuttiCommunicator *comm, GError **error);

/* These take the device's lock. @members is NULL for all of the session. @id tells
 * sub-communicators of the same members apart. */
TuttiCommunicator *tutti_communicator_new (TuttiSession *session, const TuttiCommConfig *config,
                                           const int *members, int size, uint64_t id,
                                           GError **error);
gboolean tutti_communicator_destroy (const char *call, TuttiCommunicator *comm, GError **error);
TuttiCommunicator *tutti_communicator_find (TuttiDevice *device, const char *name);

/* A suspended communicator refuses calls. If it has failed, or its device's work was aborted,
 * resuming fails the calls that remain and starts afresh. */
void tutti_communicator_suspend (TuttiCommunicator *comm);
gboolean tutti_communicator_resume (TuttiCommunicator *comm, GError **error);

/* The level of determinism for all communicators of @device, and for later ones whose config has
 * none. NULL stands for the devices that have no level of their own, and their later ones. */
void tutti_set_determinism (TuttiDevice *device, int level);
int tutti_get_determinism (TuttiDevice *device);

/* The rest need the lock. */
gboolean tutti_scratch_reserve (const TuttiCommunicator *comm, TuttiScratch *scratch, size_t bytes,
                                GError **error);

/* choose.c */
TuttiCache *tutti_communicator_cache (TuttiCommunicator *comm, TuttiSelectionMode mode);
/* Gives the choice for @call, and where it comes from. */
gboolean tutti_choose (TuttiChooser *chooser, const TuttiCall *call, TuttiChoice *choice,
                       const char **source, GError **error);

/* log.c */
void tutti_log_call (TuttiChooser *chooser, const TuttiCall *call, const TuttiPrepared *prepared);
void tutti_record_call (const TuttiCommunicator *comm, const TuttiCall *call, double start);

/* operation.c. The first also frees what is kept for later calls. */
void tutti_operations_cancel (TuttiCommunicator *comm, const GError *reason);
gboolean tutti_operations_are_moving (const TuttiCommunicator *comm);
