/* One end of a control connection: messages in and out, without ever blocking. */
#pragma once

#include "exec/bootstrap/message.h"

typedef struct TuttiControl TuttiControl;

/* Gets each valid message, and then NULL when the connection has ended. It must not free the
 * control.
 */
typedef void (*TuttiMessageFunc) (void *data, const TuttiControlMessage *message);

/* Takes over @fd, even on failure. */
TuttiControl *tutti_control_new (TuttiPoller *poller, int fd, int n_ranks,
                                 TuttiMessageFunc on_message, void *data, GError **error);
void tutti_control_free (TuttiControl *control);

/* Both do nothing once the connection has ended. */
void tutti_control_send (TuttiControl *control, const TuttiControlMessage *message);
void tutti_control_send_bytes (TuttiControl *control, GBytes *bytes);

gboolean tutti_control_is_open (const TuttiControl *control);

/* Returns: whether the other end has closed, even if that has not been read yet. */
gboolean tutti_control_has_hung_up (const TuttiControl *control);

/* Returns: whether the other end has stopped reading, so that more would pile up. */
gboolean tutti_control_is_backed_up (const TuttiControl *control);
