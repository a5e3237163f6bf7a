/* Stream sockets. All are non-blocking, are closed on exec, and never raise SIGPIPE. */
#pragma once

#include <glib.h>
#include <netinet/in.h>
#include <stdint.h>

/* An IPv4, IPv6 or abstract Unix address, as plain bytes that can travel between ranks. */
typedef struct {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  };
  uint32_t length;
} TuttiAddress;

gboolean tutti_address_resolve (const char *host, int port, TuttiAddress *address, GError **error);

/* Listening on these picks a free name or port. */
TuttiAddress tutti_address_unix (void);
TuttiAddress tutti_address_loopback (void);

/* Returns: all interfaces of @like's family, with its port. */
TuttiAddress tutti_address_wildcard (const TuttiAddress *like);

gboolean tutti_address_is_loopback (const TuttiAddress *address);
gboolean tutti_address_is_valid (const TuttiAddress *address);
int tutti_address_port (const TuttiAddress *address);
void tutti_address_set_port (TuttiAddress *address, int port);

/* Returns: (transfer full): such as "10.0.0.1:29501". */
char *tutti_address_describe (const TuttiAddress *address);

/* These two return a descriptor, or -1. A connection is made once its socket is writable and
 * tutti_socket_fault() gives 0. tutti_socket_dial() leaves its reason in errno. */
int tutti_socket_listen (const TuttiAddress *address, GError **error);
int tutti_socket_dial (const TuttiAddress *address);

/* Dials from the host of @own, if that is not NULL and is of the same family. */
int tutti_socket_dial_from (const TuttiAddress *own, const TuttiAddress *address);

/* Discards what comes until all that was sent has arrived, or @deadline. Bytes that reach a closed
 * socket reset it, and that discards what it has yet to send. */
void tutti_socket_linger (int fd, double deadline);

/* Returns: the socket's pending errno. */
int tutti_socket_fault (int fd);

TuttiAddress tutti_socket_address (int fd);

/* Sends small messages at once, and notices a peer whose machine has vanished. */
void tutti_socket_tune_tcp (int fd);

/* Keep-alive rests while sent bytes wait for their acknowledgement, and the kernel then tries for a
 * quarter of an hour. Returns: whether the peer's machine has been silent as long as keep-alive
 * allows. One whose process merely does not read is not silent. */
gboolean tutti_socket_has_lost_peer (int fd);

/* Returns: whether @events came within @seconds. */
gboolean tutti_socket_await (int fd, short events, double seconds);

/* Whether the last call failed only because it would have had to wait. */
gboolean tutti_would_block (void);

/* Closes *@fd unless it is -1, and makes it -1. */
void tutti_close (int *fd);

/* Sets @error to "cannot @action" with errno's reason, as a loss if the peer has gone. Returns:
 * FALSE. */
gboolean tutti_fail_errno (GError **error, const char *action);
