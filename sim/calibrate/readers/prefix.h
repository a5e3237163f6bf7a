/* Removes what terminals, launchers and loggers add to a program's output. */
#pragma once

#include <glib.h>

/* Where the lines of nccl-tests and HCCL Test begin. */
#define TUTTI_NCCL_COLUMNS "(size +count|bytes +N) +type "
#define TUTTI_NCCL_RANK                                                                            \
  "Rank +(\\d{1,8})(?: +Group +(\\d{1,8}))?(?: +Pid +\\d+)? +on +(\\S+) +device"
#define TUTTI_HCCL_COLUMNS "data_size\\(Bytes\\):? *\\|"

/* Undoes what a terminal or a web page did to text that was copied from it: colours and
 * no-break spaces. Returns: (transfer full) */
char *tutti_text_unstyled (const char *text);

/* @seen is the last prefix that was found, and is kept up to date.
 * Returns: (transfer full): @line without its prefix and outer spaces. */
char *tutti_prefix_remove (const char *line, GString *seen);
