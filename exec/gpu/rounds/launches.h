/* A lowered schedule as a list of launches. It holds offsets and no addresses, so that a repeated
 * call only has to queue it. */
#pragma once

#include "exec/engine/operands.h"
#include "exec/gpu/rounds/chains.h"

/* The most in a launch: several times what a GPU runs at once, so that the last leave little idle.
 */
#define TUTTI_KERNEL_BLOCKS 8192

typedef struct {
  gboolean sends;
  int peer, buffer;
  uint64_t offset, bytes;
} TuttiGpuTransfer;

typedef struct {
  TuttiLaunchKind kind;
  guint first, count; /* of the transfers of a group, or of the words of a kernel */
  uint64_t group;     /* its number */
  unsigned n_blocks;
} TuttiGpuLaunch;

typedef struct {
  TuttiDemands demands;
  GArray *launches, *transfers;
  GArray *words; /* padded, so that a whole table can be read from any launch's first */
} TuttiLaunchList;

TuttiLaunchList *tutti_launch_list_new (TuttiSchedule *lowered, GError **error);
void tutti_launch_list_free (TuttiLaunchList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiLaunchList, tutti_launch_list_free)

size_t tutti_launch_list_bytes (const TuttiLaunchList *list);
