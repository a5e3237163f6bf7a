/* The bootstrap client. A rank joins its job by one connection to the server, which gives it all
 * the ranks' cards. */
#pragma once

#include "exec/bootstrap/rendezvous.h"

/* Blocks until all ranks have joined. Clear @membership afterwards, even on failure. */
gboolean tutti_join (const TuttiRendezvous *rendezvous, TuttiMembership *membership,
                     GError **error);

/* Returns: a socket for tutti_bootstrap_server_new() that the other ranks reach at the rendezvous,
 * or -1. */
int tutti_rendezvous_listen (const TuttiRendezvous *rendezvous, GError **error);
