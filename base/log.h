/* Lines on standard error from the libraries, each written in one piece. */
#pragma once

#include <glib.h>

/* For what the user must know even though the job goes on. */
void tutti_log_warning (const char *format, ...) G_GNUC_PRINTF (1, 2);

/* Only if TUTTI_LOG is set, and is not 0. */
void tutti_log_detail (const char *format, ...) G_GNUC_PRINTF (1, 2);
