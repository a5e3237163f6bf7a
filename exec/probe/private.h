/* What the files of the probe share.
 *
 *   probe.c      the order of the measurements, and what the ranks' cards tell
 *   links.c      latency and bandwidth, and who shares a link
 *   processor.c  the costs of calls, operations and bytes, and the caches
 *   caches.c     fits sizes and rates to the caches' effect
 *   describe.c   the cluster file */
#pragma once

#include "exec/probe/probe.h"
#include "exec/probe/stopwatch.h"

typedef struct {
  TuttiStopwatch *watch;
  int n_ranks;
  TuttiFindings *findings;
} TuttiProbe;

/* probe.c */
/* Notes the ranks that took much longer for @what than most. Returns: a rank with a usual time. */
int tutti_probe_compare (TuttiProbe *probe, const double *by_rank, const char *what);

/* links.c */
/* Returns: (transfer full): a pair for each rank, at its index, to which the rank before it in its
 * node sends, or else its like in the node before. */
TuttiPair *tutti_probe_ring (const TuttiProbe *probe, gboolean leaves_node);
int tutti_probe_node_size (TuttiProbe *probe);
void tutti_probe_links (TuttiProbe *probe);
/* Repeats the short measurements, and keeps the better figures. */
void tutti_probe_level_again (TuttiProbe *probe, gboolean leaves_node);

/* processor.c */
void tutti_probe_device (TuttiProbe *probe);
/* Returns: the seconds of a rank's processor for each end of a small message in @ring. */
double tutti_probe_message (TuttiProbe *probe, const TuttiPair *ring);
/* Returns: the same for each byte, if processors limit the @link. */
double tutti_probe_byte (TuttiProbe *probe, const TuttiPair *ring, const TuttiLinkFindings *link);
void tutti_probe_caches (TuttiProbe *probe);
