/* Lines on standard error from the libraries, each written in one piece. */
#pragma once

#include <glib.h>

/* For what the user must know even though the job goes on. */
void tutti_say (const char *format, ...) G_GNUC_PRINTF (1, 2);

/* Whether TUTTI_LOG asks for details. */
gboolean tutti_log_is_on (void);
#define tutti_log_detail(...) (tutti_log_is_on () ? tutti_say (__VA_ARGS__) : (void) 0)
