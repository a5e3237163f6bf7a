/* How a rank of a new communicator finds the others: at the address in a root info, through its
 * launcher, or at a rendezvous that the interface fills in. */
#pragma once

#include "exec/bootstrap/rendezvous.h"
#include "exec/os/subnet.h"

#define TUTTI_ROOT_MARK "tutti root info 1"

/* A bootstrap server of this process. It lasts until the last local rank of its job has left. */
typedef struct TuttiSharedServer TuttiSharedServer;

typedef struct {
  TuttiRendezvous rendezvous; /* without terms or a timeout; its strings are the next two */
  char *token, *host_id;
  gboolean is_world;         /* all ranks of the job; its rank 0 starts the server */
  TuttiSharedServer *server; /* or NULL */
} TuttiBootstrap;

typedef enum {
  TUTTI_ROOT_SECRET, /* lets in whoever has it */
  TUTTI_ROOT_LOCAL,  /* the same, on loopback only */
  TUTTI_ROOT_PUBLIC, /* needs tutti_job_token() too */
} TuttiRootKind;

/* One rank makes it, and the program hands its bytes to the others. */
typedef struct {
  char mark[sizeof TUTTI_ROOT_MARK];
  char name[32], token[65];
  TuttiAddress server;
  TuttiHostAddresses choices; /* if the server listens on several addresses; else none */
  gboolean is_public;
} TuttiRootInfo;

/* Starts a bootstrap server on the first free one of @ports, an array of int; without any, on a
 * port of the kernel's choice. */
gboolean tutti_root_info_make (TuttiRootInfo *root, TuttiRootKind kind, const GArray *ports,
                               GError **error);
gboolean tutti_root_info_is_valid (const TuttiRootInfo *root);

/* Both start from a @bootstrap of zeros. */
gboolean tutti_bootstrap_at_root (TuttiBootstrap *bootstrap, const TuttiRootInfo *root, int n_ranks,
                                  int rank, GError **error);
gboolean tutti_bootstrap_by_launcher (TuttiBootstrap *bootstrap, GError **error);

/* Opens the bootstrap server if that is for this rank to do, or takes a share in one of this
 * process. */
gboolean tutti_bootstrap_open (TuttiBootstrap *bootstrap, GError **error);

void tutti_bootstrap_clear (TuttiBootstrap *bootstrap);

/* Closes the bootstrap servers of root infos that no rank of this process has used. */
void tutti_servers_close_unused (void);
