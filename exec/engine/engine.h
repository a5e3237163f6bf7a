/* The engine runs one rank's schedules. It has no thread of its own: whoever waits drives it. An
 * engine with its communicators and tasks belongs to one thread at a time, and any number of
 * engines can live in one process.
 *
 * Ranks in this header's errors are those of the whole job, except in disagreements on a call. */
#pragma once

#include "algos/schedule/schedule.h"
#include "exec/bootstrap/client.h"
#include "exec/memory/regions.h"
#include "exec/transport/core/transport.h"

typedef struct TuttiEngine TuttiEngine;

/* Some of the job's ranks, with their own order of calls. Communicators share the engine's
 * connections, and one that fails leaves the others working. */
typedef struct TuttiComm TuttiComm;

/* A schedule on a communicator. It can be run again and again, one run at a time. */
typedef struct TuttiTask TuttiTask;

/* Joins the job. @transport is for all peers; NULL takes the best for each. */
TuttiEngine *tutti_engine_new (const TuttiRendezvous *rendezvous, const TuttiTransport *transport,
                               GError **error);

/* Leaves the job in good order. Free its communicators first. */
void tutti_engine_free (TuttiEngine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiEngine, tutti_engine_free)

int tutti_engine_rank (const TuttiEngine *engine);
int tutti_engine_size (const TuttiEngine *engine);
const TuttiCard *tutti_engine_card (const TuttiEngine *engine, int rank);

/* Returns: whether any task is running. */
gboolean tutti_engine_is_running (const TuttiEngine *engine);

/* Does what can be done without waiting. */
void tutti_engine_progress (TuttiEngine *engine);

/* Works, spinning or sleeping, until a task ends, the engine is woken, or about @seconds pass. */
void tutti_engine_await (TuttiEngine *engine, double seconds);

/* Ends the present or the next tutti_engine_await(). Any thread may call it. */
void tutti_engine_wake (TuttiEngine *engine);

/* An engine without a running task still has messages to take in and bytes to send off. Attend to
 * it when its descriptor is readable; any thread may poll that. */
int tutti_engine_descriptor (const TuttiEngine *engine);
void tutti_engine_attend (TuttiEngine *engine);

/* Sends no message. @members are ranks of the job in the communicator's order, this one among
 * them; NULL is all. They give the same @id, which these members have never used before. A call
 * fails after @timeout seconds in which nothing of it has moved. */
TuttiComm *tutti_comm_new (TuttiEngine *engine, uint64_t id, const int *members, int n_members,
                           double timeout, GError **error);

/* Free its tasks first. */
void tutti_comm_free (TuttiComm *comm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiComm, tutti_comm_free)

int tutti_comm_rank (const TuttiComm *comm);
int tutti_comm_size (const TuttiComm *comm);

/* Fails its running and future tasks with @reason, on all its members. */
void tutti_comm_abort (TuttiComm *comm, const GError *reason);

/* Returns: why it has failed, or NULL. Makes no progress. */
const GError *tutti_comm_error (const TuttiComm *comm);

/* Takes in any messages, and gives FALSE if the communicator has failed or lost a member. */
gboolean tutti_comm_check (TuttiComm *comm, GError **error);

/* Returns: whether a sendrecv message of @peer waits, whose receive has not started. It knows of
 * large ones only from tasks that await their receivers. Makes no progress. */
gboolean tutti_comm_probe (const TuttiComm *comm, int peer);

/* Sets the RDMA traffic class and service level of this rank's traffic to the members, in place of
 * HCCL_RDMA_TC and HCCL_RDMA_SL. Either may be TUTTI_UNCHANGED. Like the choice of NICs, it holds
 * for all communicators that share those connections. */
gboolean tutti_comm_set_class (TuttiComm *comm, gint64 traffic_class, gint64 service_level,
                               GError **error);

/* Returns: whether the communicator's @rank has a standby NIC that some link of it can move to. */
gboolean tutti_comm_has_standby (const TuttiComm *comm, int rank);

typedef enum { TUTTI_NIC_AS_IT_IS, TUTTI_NIC_PRIMARY, TUTTI_NIC_STANDBY } TuttiNicRequest;

/* Moves the links between members, open or not, to their standby NICs or back. A link follows the
 * request of either end, at each end that has such a NIC. All members give the same @requests, one
 * for each rank, and then run a barrier, since a rank waits here for its peers to drive their
 * engines. Contrary requests are refused on all members; any other failure fails the communicator.
 */
gboolean tutti_comm_switch_nics (TuttiComm *comm, const TuttiNicRequest *requests, GError **error);

/* In place, the inner buffer lies where tutti_call_alias() says. One that the call does not use may
 * be NULL. The scratch holds the schedule's scratch_count elements. Memory that lasts,
 * such as a scratch, should be made known with tutti_region_add(). */
typedef struct {
  const void *input;
  void *output, *scratch;
} TuttiBuffers;

/* Takes over @schedule. Ranks that give different digests as @recipe get an error. */
TuttiTask *tutti_task_new (TuttiComm *comm, TuttiSchedule *schedule, uint16_t recipe);

/* Freeing a running task aborts its communicator. */
void tutti_task_free (TuttiTask *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTask, tutti_task_free)

/* Adds to the signature of its next runs what the call itself does not say. */
void tutti_task_sign (TuttiTask *task, uint32_t n_skipped, TuttiFloat8 float8);

/* Makes a task of an argument check's @schedule, which it takes over. It has its own buffers. */
TuttiTask *tutti_task_new_argcheck (TuttiComm *comm, TuttiSchedule *schedule);

/* From now on @check runs beside @task. It is borrowed, and may serve any number of tasks. */
void tutti_task_set_argcheck (TuttiTask *task, TuttiTask *check);

/* From now on even its small sends end only after their receives have started. */
void tutti_task_await_receivers (TuttiTask *task);

/* Never blocks. A communicator's collectives run one after another, so they may share a scratch.
 * Its sendrecv calls run at once: the k-th non-empty send to a rank meets that rank's k-th
 * non-empty receive. The two may be batched differently if both schedules are `mesh` in one loop,
 * in which no block waits for another. The buffers are borrowed until the task ends.
 * Returns: FALSE, with nothing started, for unfit buffers or a failed communicator. */
gboolean tutti_task_start (TuttiTask *task, const TuttiBuffers *buffers, GError **error);

/* Makes no progress. */
gboolean tutti_task_is_running (const TuttiTask *task);

/* Returns: whether nothing of a running task has moved for @seconds of being driven. */
gboolean tutti_task_is_stalled (const TuttiTask *task, double seconds);

/* Makes progress without waiting. Returns: whether the task has ended, well or not. */
gboolean tutti_task_test (TuttiTask *task);

/* Drives the engine until the task has ended. Returns: whether it ended well. */
gboolean tutti_task_wait (TuttiTask *task, GError **error);

/* The rank's hash of the operations that the last run executed, its check's included. */
uint64_t tutti_task_hash (const TuttiTask *task);

/* Returns: bit i is set if the last run has exchanged a message through tutti_transports[i]. */
unsigned tutti_task_transports (const TuttiTask *task);
