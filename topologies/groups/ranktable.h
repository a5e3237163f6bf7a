/* HCCL's rank tables, of versions 1.0, 1.2 and 2.0 and without a version: which server and device
 * each rank is on. Reading one looks up no name and opens no connection. */
#pragma once

#include <glib.h>

#define TUTTI_MAX_TABLE_RANKS 65536
#define TUTTI_MAX_TABLE_VALUES 6000000
#define TUTTI_MAX_TABLE_BYTES ((size_t) 256 << 20)

/* What the table leaves out is NULL or 0. Addresses are numeric. */
typedef struct {
  int server; /* from 0, in the order of the servers' lowest ranks */
  const char *server_id;
  int device;
  const char *host_ip, *device_ip, *backup_ip;
  int host_port;
} TuttiTableRank;

typedef struct {
  int n_ranks, n_servers;
  TuttiTableRank *ranks; /* by rank_id */
  GStringChunk *strings;
} TuttiRankTable;

/* HCCL answers these kinds of fault with different codes. */
typedef enum {
  TUTTI_TABLE_UNREADABLE, /* no file, or no JSON */
  TUTTI_TABLE_UNKNOWN_VERSION,
  TUTTI_TABLE_MISSING, /* a required key, or a server that a super-pod names */
  TUTTI_TABLE_INVALID,
} TuttiTableFault;

/* Errors name the field. @fault may be NULL. */
TuttiRankTable *tutti_rank_table_parse (const char *text, TuttiTableFault *fault, GError **error);
TuttiRankTable *tutti_rank_table_load (const char *path, TuttiTableFault *fault, GError **error);

void tutti_rank_table_free (TuttiRankTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiRankTable, tutti_rank_table_free)
