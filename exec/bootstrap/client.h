/* The first half of joining: a rank calls at the server until it is let in. The server may not be
 * there yet, or may still be that of the same ranks' last job. */
#pragma once

#include "exec/bootstrap/rendezvous.h"

/* Leaves the control connection and the listeners in @membership. */
gboolean tutti_client_connect (const TuttiRendezvous *rendezvous, TuttiMembership *membership,
                               double deadline, GError **error);

/* These two read from the server. They give up early if the launcher reports a failed rank. */
gboolean tutti_client_receive (const TuttiRendezvous *rendezvous, int fd, void *bytes,
                               size_t length, double deadline, GError **error);

gboolean tutti_client_receive_message (const TuttiRendezvous *rendezvous, int fd,
                                       TuttiControlMessage *message, double deadline,
                                       GError **error);

/* Returns: where to listen so that others can reach @address. A machine's own name often resolves
 * to loopback there, while others know it by another address. */
TuttiAddress tutti_rendezvous_widen (const TuttiRendezvous *rendezvous,
                                     const TuttiAddress *address);
