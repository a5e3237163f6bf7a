/* A listening socket that hands over only those connections whose handshake is right. Strangers,
 * silent or not, are dropped and hold up nobody. */
#pragma once

#include "exec/os/poller.h"

#define TUTTI_SECRET_BYTES 32

typedef struct TuttiListener TuttiListener;

/* Gets a handshake that starts with the listener's secret, and takes over @fd. */
typedef void (*TuttiAcceptFunc) (void *data, int fd, const void *handshake);

typedef struct {
  const uint8_t *secret;  /* borrowed; TUTTI_SECRET_BYTES long */
  size_t handshake_bytes; /* the secret included */
  TuttiAcceptFunc on_accept;
  void *data;
} TuttiListenerRules;

/* Takes over @listen_fd, even on failure. */
TuttiListener *tutti_listener_new (TuttiPoller *poller, int listen_fd, TuttiListenerRules rules,
                                   GError **error);
void tutti_listener_free (TuttiListener *listener);

/* Returns: why the listener had to shut, or NULL while it is open. */
const GError *tutti_listener_fault (const TuttiListener *listener);
