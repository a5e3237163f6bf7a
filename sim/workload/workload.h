/* A workload is what a program's ranks do: graphs of computations and calls. Readers of traces and
 * the model of a training step write one, and replay.h runs it. */
#pragma once

#include "algos/call/request.h"
#include "algos/recipe/algorithm.h"
#include "base/core/list.h"

#define TUTTI_MAX_ACTIONS 10000000
#define TUTTI_ALL_OPERATORS (~0U)

typedef enum {
  TUTTI_ACTION_DEVICE, /* a rank's device computes one thing at a time, as does its host */
  TUTTI_ACTION_HOST,
  TUTTI_ACTION_DELAY, /* takes time, and holds up nothing else */
  TUTTI_ACTION_CALL,
  TUTTI_ACTION_SEND,
  TUTTI_ACTION_RECV,
} TuttiActionKind;

/* Counts a program's actions from 1; 0 is none. */
typedef uint32_t TuttiActionId;

typedef struct {
  TuttiActionKind kind;
  const char *name; /* interned, for timelines; may be NULL */
  double seconds;   /* where it is no communication */
  int call;         /* where it is: an index of the workload's calls */
  int peer;         /* the program at the other end of a send or receive */
  uint32_t tag;
  uint32_t n_repeats;  /* a call is made so many more times; only where one rank stands for all */
  uint32_t rendezvous; /* set by the workload: the same in all actions that make up one call */
} TuttiAction;

typedef struct {
  double start, end;
} TuttiActionSpan;

typedef struct {
  TuttiActionId needed, needing;
} TuttiNeed;

typedef struct {
  TUTTI_LIST (TuttiAction) actions;
  TUTTI_LIST (TuttiNeed) needs;
  TUTTI_LIST (TuttiActionId) marks; /* the start of its first training step, and the end of each */
  GHashTable *positions;            /* by communicator: how far the program is in its calls */
} TuttiProgram;

/* Its calls run one after another. It is either a list of ranks, or all siblings of a shape. */
typedef struct {
  const char *name; /* interned; results add up communicators of one name */
  TuttiShape shape; /* size 0 for a list that is no sibling of a shape */
  int size;
  int *ranks;         /* or NULL */
  int n_programs;     /* that meet in each call, or 0 if each sibling lies within one */
  GArray *rendezvous; /* if there are any: uint32_t, one for each of its calls */
} TuttiWorkloadGroup;

typedef struct {
  int communicator;
  TuttiRequest request; /* a send or receive is a sendrecv */
  /* One rank's own blocks, sends first, which then stand in place of the request's size. */
  TuttiBlock *blocks;
  int n_sends, n_recvs;
} TuttiWorkloadCall;

typedef struct {
  const char *format;
  int n_ranks;
  /* The ranks take the programs in turn, @stride ranks each. By default that is all of its share.
   */
  int n_programs, stride;
  TuttiProgram *programs;
  TUTTI_LIST (TuttiWorkloadGroup) communicators;
  TUTTI_LIST (TuttiWorkloadCall) calls; /* all different */
  GPtrArray *assumptions; /* static text: where the reader had to depart from a file */
  char *warning;          /* what is wrong with a file that could be read all the same; or NULL */
  size_t n_actions;
  double call_share;  /* of a device's speed, which it loses while one of its calls is under way */
  double peak_memory; /* bytes in the tensors of the fullest device; 0 if unknown */
  gboolean keeps_spans; /* a replay then tells when each action ran */
  /* For matching. */
  GHashTable *call_indices, *channels;
  GArray *rendezvous;
  GError *fault;
} TuttiWorkload;

/* What a file may leave to the cluster. */
typedef struct {
  int n_ranks;
  const TuttiCluster *cluster; /* for computations without a duration */
} TuttiWorkloadDefaults;

TuttiWorkload *tutti_workload_new (const char *format, int n_ranks, int n_programs);
void tutti_workload_free (TuttiWorkload *workload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiWorkload, tutti_workload_free)

/* Returns: the shape that has @ranks as a sibling, or one of size 0. */
TuttiShape tutti_workload_shape_of (const TuttiWorkload *workload, const int *ranks, int size);

/* These three return an index. A shape's siblings each lie within one program, unless they only
 * send and receive. Lists are for workloads with a program a rank. */
int tutti_workload_shape (TuttiWorkload *workload, const char *name, TuttiShape shape);
int tutti_workload_list (TuttiWorkload *workload, const char *name, const int *ranks, int size);
int tutti_workload_call (TuttiWorkload *workload, const TuttiWorkloadCall *call);

/* A shape whose siblings may reach across programs, which then wait for each other in its calls.
 * @ranks are one sibling. */
int tutti_workload_shape_across (TuttiWorkload *workload, const char *name, TuttiShape shape,
                                 const int *ranks);

/* A call of a file that gives no data type. */
int tutti_workload_plain_call (TuttiWorkload *workload, int communicator, TuttiOperator op,
                               uint64_t bytes);

/* Adds an action that waits for @after. A call also waits for its communicator's last. */
TuttiActionId tutti_workload_add (TuttiWorkload *workload, int program, TuttiAction action,
                                  TuttiActionId after);

/* Lets the program's newest action wait for @needed too. */
void tutti_workload_need (TuttiWorkload *workload, int program, TuttiActionId needed);

void tutti_workload_assume (TuttiWorkload *workload, const char *assumption);

/* Refuses a workload that is too large, or whose ranks disagree on their calls. */
gboolean tutti_workload_check (const TuttiWorkload *workload, GError **error);

/* The calls and sends of the rank that makes most bytes of them in communicators called @name.
 * @operators is a mask of TUTTI_OPERATOR_BIT. */
typedef struct {
  double n_calls, bytes;
} TuttiVolume;

TuttiVolume tutti_workload_volume (const TuttiWorkload *workload, const char *name,
                                   unsigned operators);

static inline int
tutti_workload_program_of (const TuttiWorkload *workload, int rank)
{
  return rank / workload->stride % workload->n_programs;
}

/* Returns: the other end of the send or receive @action of @rank, which has the same place in its
 * program. */
static inline int
tutti_workload_peer_of (const TuttiWorkload *workload, const TuttiAction *action, int rank)
{
  return rank + (action->peer - tutti_workload_program_of (workload, rank)) * workload->stride;
}

/* Returns: that action as a call of a team of its sender and its receiver. It points to @block. */
static inline TuttiCall
tutti_workload_message (const TuttiWorkload *workload, const TuttiAction *action, TuttiBlock *block)
{
  const TuttiRequest *request = &workload->calls.items[action->call].request;
  const gboolean sends = action->kind == TUTTI_ACTION_SEND;

  *block = (TuttiBlock){ sends, 0, request->bytes / tutti_dtype_size (request->dtype) };
  return (TuttiCall){ TUTTI_SENDRECV, request->dtype, .rank = !sends,   .n_ranks = 2,
                      .sends = block, .recvs = block, .n_sends = sends, .n_recvs = !sends };
}

static inline gboolean
tutti_action_communicates (const TuttiAction *action)
{
  return action->kind >= TUTTI_ACTION_CALL;
}

static inline const TuttiWorkloadGroup *
tutti_workload_communicator_of (const TuttiWorkload *workload, int call)
{
  return &workload->communicators.items[workload->calls.items[call].communicator];
}
