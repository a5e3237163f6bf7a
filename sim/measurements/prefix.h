/* Removes what launchers and loggers put before each line of a benchmark's output. */
#pragma once

#include <glib.h>

/* Where the lines of nccl-tests and HCCL Test begin. */
#define TUTTI_NCCL_COLUMNS "(size +count|bytes +N) +type "
#define TUTTI_NCCL_RANK                                                                            \
  "Rank +(\\d{1,8})(?: +Group +(\\d{1,8}))?(?: +Pid +\\d+)? +on +(\\S+) +device"
#define TUTTI_HCCL_COLUMNS "data_size\\(Bytes\\):? *\\|"

/* @seen is the last prefix that was found, and is kept up to date.
 * Returns: (transfer full): @line without colours, its prefix and outer spaces. */
char *tutti_prefix_remove (const char *line, GString *seen);
