/* What software adds to the links' own figures. Zero means free, for rates too. */
#pragma once

#include <glib.h>
#include <math.h>
#include <stdint.h>

/* A send takes a channel for each @least_part bytes, up to its @fair share. It doubles them, up to
 * the @most, while each would have more than @most_part. */
typedef struct {
  int fair, most;
  double least_part, most_part;
  double chunk; /* what a channel passes on at a time */
} TuttiSendChannels;

/* What a transfer pays, inside a node or between nodes. */
typedef struct {
  double latency, ramp; /* beside the route's (TuttiDelay) */
  double rate;          /* the most that it moves in a second */
  double overhead;      /* further bytes of the links' time for each of its own */
  double channel;       /* the rate of each of its @channels, if it has any */
  TuttiSendChannels channels;
} TuttiTransferOverhead;

typedef struct {
  double launch;      /* once a call */
  double fast_launch; /* instead, for a repeated call that the engine can replay */
  double floor;       /* the least that a call takes: the host queues it while the device works */
  double operation;   /* to issue one operation; a device issues one at a time */
  double fence;
  double reduce; /* bytes folded in a second, shared by a device's operations */
  double copy;
  TuttiTransferOverhead inside, between;
  /* In rounds: to launch a group of transfers, more for each of its peers, more again for each in
   * another node, and to launch a kernel. */
  double group, per_peer, per_far_peer, kernel;
  double hidden; /* the share of each latency that other transfers cover */
} TuttiCosts;

/* A route holds up a message of b bytes for @latency + @ramp * sqrt (b / 1 MiB). */
typedef struct {
  double latency, ramp;
} TuttiDelay;

double tutti_transfer_latency (const TuttiCosts *costs, const TuttiTransferOverhead *extra,
                               TuttiDelay delay, double bytes);

/* Returns: the most that a transfer of @bytes moves in a second, or 0 if only its links limit it.
 */
double tutti_transfer_rate (const TuttiTransferOverhead *extra, double bytes);

typedef enum {
  TUTTI_VOLTA,
  TUTTI_AMPERE,
  TUTTI_HOPPER,
  TUTTI_BLACKWELL,
  TUTTI_CDNA,
  TUTTI_ASCEND_910B,
  TUTTI_ASCEND_A3,
  TUTTI_ASCEND_950,
} TuttiGeneration;

/* The ways in which a vendor's library moves data. A call pays for all that it uses. */
typedef enum {
  TUTTI_METHOD_LL,
  TUTTI_METHOD_LL128,
  TUTTI_METHOD_SIMPLE,
  TUTTI_METHOD_NVLS,
  TUTTI_METHOD_P2P,
  TUTTI_METHOD_RING,
  TUTTI_METHOD_TREE,
  TUTTI_METHOD_WIDE_AIV,  /* on more than 8 ranks */
  TUTTI_METHOD_UNALIGNED, /* HCCL's AllGather of blocks that are no multiple of 128 bytes */
  TUTTI_N_METHODS
} TuttiMethodKind;

extern const char *const tutti_generation_names[];
extern const char *const tutti_method_names[];

/* Rates are those of one channel. */
typedef struct {
  gboolean disabled, disabled_between; /* anywhere; in a team that spans nodes */
  double launch, per_peer, copy;
  /* What the host's thread that drives the NIC adds: to a step inside a node, in a ring that spans
   * nodes; and to a group of sends, for each peer in another node. */
  double proxy;
  TuttiTransferOverhead inside, between;
} TuttiMethod;

typedef struct {
  TuttiGeneration generation;
  gboolean amd_cpu, is_monotonic;
  TuttiMethod methods[TUTTI_N_METHODS];
} TuttiVendor;

typedef enum { TUTTI_BY_NODES, TUTTI_BY_DEVICES, TUTTI_BY_BYTES, TUTTI_N_SCALES } TuttiScale;

extern const char *const tutti_scale_names[];

/* The measurements that a cluster was fitted to. */
typedef struct {
  uint64_t least[TUTTI_N_SCALES], most[TUTTI_N_SCALES];
  const char *operators; /* interned, with commas between; NULL if it was never calibrated */
} TuttiCalibrated;
