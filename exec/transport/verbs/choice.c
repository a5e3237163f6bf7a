#include "exec/transport/verbs/choice.h"

/* Returns: how many NICs there are on @node, or if there are none, on the machine. */
static int
list_near (const int *nic_nodes, int n_nics, int node, int *near)
{
  int n_near = 0;

  for (int i = 0; i < n_nics; i++)
    if (node == TUTTI_ANY_NODE || nic_nodes[i] == node)
      near[n_near++] = i;
  if (n_near > 0)
    return n_near;
  for (int i = 0; i < n_nics; i++)
    near[i] = i;
  return n_nics;
}

void
tutti_share_nics (const int *nic_nodes, int n_nics, const int *rank_nodes, int n_ranks, int rank,
                  uint8_t *roles)
{
  g_autofree int *near = g_new0 (int, n_nics);
  const int n_near = list_near (nic_nodes, n_nics, rank_nodes[rank], near);
  int n_rivals = 1, place = 0;

  for (int other = 0; other < n_ranks; other++) {
    n_rivals += other != rank && rank_nodes[other] == rank_nodes[rank];
    place += other < rank && rank_nodes[other] == rank_nodes[rank];
  }

  const int max = n_nics > TUTTI_MAX_NICS ? TUTTI_MAX_NICS - 1 : TUTTI_MAX_NICS;
  const int share = CLAMP (n_near / n_rivals, 1, max);
  const int first = place * n_near / n_rivals, last = near[first + share - 1];
  memset (roles, 0, n_nics);
  for (int i = first; i < first + share; i++)
    roles[near[i]] = TUTTI_ROLE_PRIMARY;

  /* The standby is the next NIC: a near one, or else any, or else the last of its own. */
  int standby = share < n_near ? near[(first + share) % n_near] : (last + 1) % n_nics;
  while (standby != last && roles[standby] != 0)
    standby = (standby + 1) % n_nics;
  if (n_nics > 1)
    roles[standby] |= TUTTI_ROLE_STANDBY;
}

/* An end with no NIC of @role stays on its primary ones. */
static int
list_role (const TuttiNicSet *end, int role, int *nics)
{
  int n = 0;

  for (int i = 0; i < end->n_nics; i++)
    if (end->roles[i] & role)
      nics[n++] = i;
  for (int i = 0, n_of_role = n; n_of_role == 0 && i < end->n_nics; i++)
    nics[n++] = i;
  return n;
}

static gboolean
works (const TuttiNicSet ends[2], uint64_t failed, TuttiNicPair pair)
{
  return (ends[0].up >> pair.nics[0] & ends[1].up >> pair.nics[1] & 1) &&
         !(failed & tutti_nic_pair_bit (pair));
}

static int
pair_role (const TuttiNicSet ends[2], int role, uint64_t failed, TuttiNicPair *pairs)
{
  int first[TUTTI_MAX_NICS], second[TUTTI_MAX_NICS], n_pairs = 0;
  const int n_first = list_role (&ends[0], role, first);
  const int n_second = list_role (&ends[1], role, second);

  for (int i = 0; n_first > 0 && n_second > 0 && i < MAX (n_first, n_second); i++) {
    const TuttiNicPair pair = { { first[i % n_first], second[i % n_second] } };
    if (works (ends, failed, pair))
      pairs[n_pairs++] = pair;
  }
  return n_pairs;
}

int
tutti_pair_nics (const TuttiNicSet ends[2], gboolean standby, uint64_t failed,
                 TuttiNicPair pairs[TUTTI_MAX_NICS])
{
  int n_pairs = pair_role (ends, standby ? TUTTI_ROLE_STANDBY : TUTTI_ROLE_PRIMARY, failed, pairs);

  if (n_pairs == 0)
    n_pairs = pair_role (ends, standby ? TUTTI_ROLE_PRIMARY : TUTTI_ROLE_STANDBY, failed, pairs);
  for (int i = 0; n_pairs == 0 && i < ends[0].n_nics * ends[1].n_nics; i++) {
    pairs[0] = (TuttiNicPair){ { i / ends[1].n_nics, i % ends[1].n_nics } };
    n_pairs = works (ends, failed, pairs[0]);
  }
  return n_pairs;
}

/* Drivers give their maker's PCI id or its IEEE one. */
TuttiTrafficClass
tutti_default_class (uint32_t vendor_id, gboolean is_roce)
{
  enum { HUAWEI = 0x19e5, MELLANOX = 0x15b3, MELLANOX_OUI = 0x02c9 };

  if (is_roce && vendor_id == HUAWEI)
    return (TuttiTrafficClass){ 132, 4 };
  /* DSCP 26 with ECN, which is priority 3. */
  if (is_roce && (vendor_id == MELLANOX || vendor_id == MELLANOX_OUI))
    return (TuttiTrafficClass){ 106, 3 };
  return (TuttiTrafficClass){ 0, 0 };
}

int
tutti_choose_partition (const uint16_t *keys, int n_keys, uint16_t wanted)
{
  int limited = -1;

  wanted &= ~TUTTI_FULL_MEMBER;
  for (int i = 0; i < n_keys; i++) {
    const int partition = keys[i] & ~TUTTI_FULL_MEMBER;
    if (partition == 0 || (wanted != 0 && partition != wanted))
      continue;
    if (keys[i] & TUTTI_FULL_MEMBER)
      return i;
    limited = limited < 0 ? i : limited;
  }
  return limited;
}
