/* What the readers of the formats share. A @path names a cluster's field, as in "nic.latency". */
#pragma once

#include "base/core/error.h"
#include "base/text/pattern.h"
#include "base/text/units.h"
#include "topologies/description/link-list.h"
#include "topologies/import/import.h"

gboolean tutti_import_astra (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_nccl (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_platform (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_ranks (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_simai (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_slurm (TuttiImport *import, const char *text, GError **error);
gboolean tutti_import_smi (TuttiImport *import, const char *text, GError **error);

/* Returns: (transfer full): the lines of @text, each cut at @comment and stripped. */
char **tutti_import_lines (const char *text, const char *comment);

/* What the file says. These take over @value. */
void tutti_import_put (TuttiImport *import, const char *path, cJSON *value);
void tutti_import_number (TuttiImport *import, const char *path, double value);
void tutti_import_quantity (TuttiImport *import, const char *path, double value, TuttiUnit unit);

/* Sets the kind of @section. The fields of another kind go, and so does a fabric's old shape. */
void tutti_import_kind (TuttiImport *import, const char *section, const char *kind);
void tutti_import_drop (TuttiImport *import, const char *path);

/* Changes devices_per_node as the option does. */
gboolean tutti_import_resize (TuttiImport *import, int devices, GError **error);

/* Sets the number of nodes, and gives each its own number of devices. */
gboolean tutti_import_node_sizes (TuttiImport *import, const int *sizes, int nodes, GError **error);

/* Returns: whether the base or a file has given @path. */
gboolean tutti_import_knows (const TuttiImport *import, const char *path);

/* Returns: (transfer full): the cluster as it stands, or NULL if it is not whole yet. */
TuttiCluster *tutti_import_so_far (const TuttiImport *import);

/* Unless @path is known, sets it to @value, which is written as in a setting. */
void tutti_import_assume (TuttiImport *import, const char *path, const char *value,
                          const char *why);
void tutti_import_assume_rate (TuttiImport *import, const char *path, double rate, const char *why);

/* For links that do not fit like nodes. Returns: whether they may be kept as a graph, in which case
 * @list has been started. */
gboolean tutti_import_start_graph (TuttiImport *import, TuttiLinkList *list, double n_devices,
                                   double n_switches, double n_links);

/* Finishes @list, which takes the place of all that the file and the base say of nodes. */
void tutti_import_put_graph (TuttiImport *import, TuttiLinkList *list, int devices_per_node);

/* What the file holds, or what of that the cluster cannot. */
void tutti_import_remark (TuttiImport *import, const char *format, ...) G_GNUC_PRINTF (2, 3);

#define TUTTI_MAX_NODE_DEVICES 128

/* The inside of a node. Rates are 0 where there is no link. */
typedef struct {
  int n_devices;
  double direct[TUTTI_MAX_NODE_DEVICES][TUTTI_MAX_NODE_DEVICES];
  double port[TUTTI_MAX_NODE_DEVICES];     /* to a switch that all devices share */
  int pcie_switch[TUTTI_MAX_NODE_DEVICES]; /* any number for each switch; -1 for none */
  double pcie, uplink;                     /* the slowest */
  const char *why_links, *why_pcie;        /* if those rates are assumed; else NULL */
} TuttiImportedNode;

/* Sets `intra` to the kind that is nearest to @node. */
void tutti_import_node (TuttiImport *import, const TuttiImportedNode *node);
