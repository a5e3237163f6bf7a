/* Which NICs a rank takes, which pairs of them join two ranks, and in which class and partition.
 * It is all arithmetic. */
#pragma once

#include "exec/os/machine.h"

#include <glib.h>
#include <stdint.h>

/* Of one rank; and the most queue pairs of one endpoint. */
#define TUTTI_MAX_NICS 8

/* What a NIC is to its rank. One with neither role is not used. */
enum { TUTTI_ROLE_PRIMARY = 1, TUTTI_ROLE_STANDBY = 2 };

/* Divides a machine's NICs among its ranks, nearest first, and gives the @roles for @rank. */
void tutti_share_nics (const int *nic_nodes, int n_nics, const int *rank_nodes, int n_ranks,
                       int rank, uint8_t *roles);

/* One end of an endpoint. */
typedef struct {
  uint8_t n_nics;
  uint8_t up; /* a bit for each */
  uint8_t roles[TUTTI_MAX_NICS];
} TuttiNicSet;

/* A NIC of the end that dialled, and one of the other. */
typedef struct {
  int nics[2];
} TuttiNicPair;

static inline uint64_t
tutti_nic_pair_bit (TuttiNicPair pair)
{
  return (uint64_t) 1 << (pair.nics[0] * TUTTI_MAX_NICS + pair.nics[1]);
}

/* Pairs the NICs of the wanted role in order. If none of those pairs is both up and not among the
 * @failed, those of the other role follow, and at last any one pair. Returns: how many. */
int tutti_pair_nics (const TuttiNicSet ends[2], gboolean standby, uint64_t failed,
                     TuttiNicPair pairs[TUTTI_MAX_NICS]);

typedef struct {
  int traffic_class, service_level;
} TuttiTrafficClass;

/* Returns: the class that is usually lossless on fabrics of cards with this @vendor_id. */
TuttiTrafficClass tutti_default_class (uint32_t vendor_id, gboolean is_roce);

/* The bit of a P_Key that makes a port a full member of the partition. */
#define TUTTI_FULL_MEMBER 0x8000

/* Returns: the index in a port's table of the partition @wanted, or for 0 of any; -1 if there is
 * none. A full membership comes first, since two limited members cannot reach each other. */
int tutti_choose_partition (const uint16_t *keys, int n_keys, uint16_t wanted);
