/* One end of a control connection: notices in and out, without ever blocking. */
#pragma once

#include "exec/bootstrap/notice.h"

typedef struct TuttiLine TuttiLine;

/* Gets each valid notice, and then NULL when the connection has ended. It must not free the line.
 */
typedef void (*TuttiHear) (void *data, const TuttiNotice *notice);

/* Takes over @fd, even on failure. */
TuttiLine *tutti_line_new (TuttiPoller *poller, int fd, int n_ranks, TuttiHear hear, void *data,
                           GError **error);
void tutti_line_free (TuttiLine *line);

/* Both do nothing once the connection has ended. */
void tutti_line_say (TuttiLine *line, const TuttiNotice *notice);
void tutti_line_send (TuttiLine *line, GBytes *bytes);

gboolean tutti_line_is_open (const TuttiLine *line);

/* Returns: whether the other end has closed, even if that has not been read yet. */
gboolean tutti_line_has_hung_up (const TuttiLine *line);

/* Returns: whether the other end has stopped reading, so that more would pile up. */
gboolean tutti_line_is_backed_up (const TuttiLine *line);
