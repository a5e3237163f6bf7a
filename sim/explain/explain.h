/* Says why a call takes as long as it does. An explainer follows one simulation in which each
 * device has one task from time 0, and notes for every stretch of time what it followed from. */
#pragma once

#include "algos/schedule/schedule.h"

/* What time on the critical path is spent on. */
typedef enum {
  TUTTI_CAUSE_LAUNCH,
  TUTTI_CAUSE_ISSUING,
  TUTTI_CAUSE_LATENCY,
  TUTTI_CAUSE_WIRE,     /* the bytes at the rate that they would have alone */
  TUTTI_CAUSE_SHARING,  /* what other transfers on the same links add to that */
  TUTTI_CAUSE_QUEUED,   /* behind earlier messages to the same peer */
  TUTTI_CAUSE_RECEIVER, /* until the receive is posted */
  TUTTI_CAUSE_REDUCE,
  TUTTI_CAUSE_COPY,
  TUTTI_CAUSE_FENCE,
  TUTTI_N_CAUSES
} TuttiCause;

extern const char *const tutti_cause_names[];

/* Operations of one label that follow each other on the critical path. Where a sequence of steps
 * comes several times in a row, it is given once, with the sums. */
typedef struct {
  const char *label; /* interned */
  unsigned kinds;    /* of the operations, as bits */
  int first_device, last_device;
  uint64_t n_ops, n_repeats;
  double start, seconds[TUTTI_N_CAUSES];
} TuttiPathStep;

typedef struct {
  TuttiLink link;
  double bytes;
  double busy; /* the share of the call that it would need for them at its full rate */
} TuttiLinkUse;

typedef struct {
  int n_links; /* that carried anything; each direction counts */
  double bytes, mean_busy, most_busy;
} TuttiClassUse;

typedef struct {
  double seconds[TUTTI_N_CAUSES]; /* they sum to the call's time */
  GArray *path;                   /* of TuttiPathStep */
  GArray *links;                  /* of TuttiLinkUse, the busiest first */
  TuttiClassUse classes[TUTTI_N_LINK_CLASSES];
} TuttiExplanation;

void tutti_explanation_clear (TuttiExplanation *explanation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiExplanation, tutti_explanation_clear)

/* Returns: (transfer full): one step for each label of @path, in the order in which they first
 * come. */
GArray *tutti_path_by_label (const GArray *path);

typedef struct TuttiExplainer TuttiExplainer;

TuttiExplainer *tutti_explainer_new (const TuttiCluster *cluster);
void tutti_explainer_free (TuttiExplainer *explainer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiExplainer, tutti_explainer_free)

/* After the simulation. */
TuttiExplanation tutti_explainer_finish (const TuttiExplainer *explainer);

/* The simulator calls the rest. */

typedef struct {
  const TuttiOp *send, *recv; /* the latter is NULL if it has not been posted */
  int from, to;
  double allowed;   /* from when the receiver let it go */
  double departure; /* one latency before it got its connection */
  double latency, seconds_alone;
} TuttiPassage;

void tutti_explainer_launch (TuttiExplainer *explainer, int device, double end);
void tutti_explainer_start (TuttiExplainer *explainer, int device, const TuttiOp *op, double now);
void tutti_explainer_arrive (TuttiExplainer *explainer, const TuttiPassage *passage, double now);

/* @is_awaited unless the device is still issuing, and so has a later reason for its next step. */
void tutti_explainer_complete (TuttiExplainer *explainer, int device, const TuttiOp *op,
                               gboolean is_awaited, double now);
void tutti_explainer_add_link (TuttiExplainer *explainer, TuttiLinkUse use);
