/* Reads workloads in any format that docs/reference/workloads.md lists. */
#pragma once

#include "sim/workload/workload.h"

/* @paths, which ends with NULL, names one file; or the files of all ranks, one of them, their
 * folder, or what their names start with. The workload has been checked. */
TuttiWorkload *tutti_workload_load (char *const *paths, TuttiWorkloadDefaults defaults,
                                    GError **error);

/* Fills the empty @files with the ranks' files that @path stands for, if it stands for any. */
void tutti_workload_list_files (const char *path, GPtrArray *files);
