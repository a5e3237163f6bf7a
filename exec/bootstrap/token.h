/* The token of a job that has not drawn one of its own. */
#pragma once

#include <glib.h>

#define TUTTI_SECRET_FILE ".tutti/secret"

/* Returns: (transfer full): TUTTI_TOKEN; without it, a token made of @job and the user's secret,
 * whose file is created on first use; for TUTTI_TOKEN=none, just @job. @job keeps one user's jobs
 * apart, is no secret, and may be NULL. */
char *tutti_job_token (const char *job, GError **error);

/* Returns: whether TUTTI_TOKEN=none opens jobs to their network. */
gboolean tutti_jobs_are_open (void);

/* Returns: (transfer full): 64 random hexadecimal digits. */
char *tutti_token_draw (GError **error);
