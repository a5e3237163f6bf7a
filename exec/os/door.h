/* A listening socket that hands over only those connections whose greeting is right. Strangers,
 * silent or not, are dropped and hold up nobody. */
#pragma once

#include "exec/os/poller.h"

#define TUTTI_SECRET_BYTES 32

typedef struct TuttiDoor TuttiDoor;

/* Gets a greeting that starts with the door's secret, and takes over @fd. */
typedef void (*TuttiAdmit) (void *data, int fd, const void *greeting);

typedef struct {
  const uint8_t *secret; /* borrowed; TUTTI_SECRET_BYTES long */
  size_t greeting_bytes; /* the secret included */
  TuttiAdmit admit;
  void *data;
} TuttiDoorRules;

/* Takes over @listener, even on failure. */
TuttiDoor *tutti_door_new (TuttiPoller *poller, int listener, TuttiDoorRules rules, GError **error);
void tutti_door_free (TuttiDoor *door);

/* Returns: why the door had to shut, or NULL while it is open. */
const GError *tutti_door_fault (const TuttiDoor *door);
