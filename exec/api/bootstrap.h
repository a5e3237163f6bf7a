/* Where the ranks of a new communicator meet: at the address in a root info, or at one that follows
 * from a rank table. */
#pragma once

#include "exec/api/device.h"
#include "hccl/hccl_types.h"

#define TUTTI_WORLD_NAME "hccl_world_group"

/* A bootstrap server of this process. It lasts until the last local rank of its job has left. */
typedef struct TuttiSharedServer TuttiSharedServer;

typedef struct {
  TuttiRendezvous rendezvous; /* without terms or a timeout; its strings are the next two */
  char *token, *host_id;
  char name[COMM_NAME_MAX_LENGTH]; /* unless the config gives another */
  gboolean is_world;               /* from a table, which describes a whole cluster */
  TuttiSharedServer *server;       /* or NULL */
} TuttiBootstrap;

typedef enum {
  TUTTI_ROOT_SECRET, /* lets in whoever has it */
  TUTTI_ROOT_LOCAL,  /* the same, on loopback only */
  TUTTI_ROOT_PUBLIC, /* needs tutti_job_token() too */
} TuttiRootKind;

HcclResult tutti_root_info_make (HcclRootInfo *info, TuttiRootKind kind);

/* Both start from a @bootstrap of zeros. */
HcclResult tutti_bootstrap_at_root (TuttiBootstrap *bootstrap, const HcclRootInfo *info,
                                    uint32_t n_ranks, uint32_t rank);
HcclResult tutti_bootstrap_by_table (TuttiBootstrap *bootstrap, const char *path, uint32_t rank,
                                     const TuttiDevice *device);

/* Opens the bootstrap server if that is for this rank to do, or takes a share in one of this
 * process. */
gboolean tutti_bootstrap_open (TuttiBootstrap *bootstrap, GError **error);

void tutti_bootstrap_clear (TuttiBootstrap *bootstrap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiBootstrap, tutti_bootstrap_clear)

/* Closes the bootstrap servers of root infos that no rank of this process has used. */
void tutti_servers_close_unused (void);
