#include "exec/os/socket.h"

#include "base/core/error.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* An address that leads nowhere is given up after about half a minute. */
#define SYN_RETRIES 4

#define IDLE_SECONDS 10
#define PROBE_SECONDS 5
#define N_PROBES 4

gboolean
tutti_address_resolve (const char *host, int port, TuttiAddress *address, GError **error)
{
  const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
  struct addrinfo *found = NULL;
  const int status = getaddrinfo (host, NULL, &hints, &found);

  if (status != 0 || found == NULL)
    return tutti_refuse (error, "cannot resolve the host \"%s\": %s", host, gai_strerror (status));

  /* Ranks must pick the same family, whatever order their resolvers prefer. */
  const struct addrinfo *best = found;
  for (const struct addrinfo *other = found; other != NULL; other = other->ai_next)
    if (best->ai_family != AF_INET && other->ai_family == AF_INET)
      best = other;
  memset (address, 0, sizeof *address);
  address->length = MIN (best->ai_addrlen, sizeof address->v6);
  memcpy (&address->v6, best->ai_addr, address->length);
  freeaddrinfo (found);
  tutti_address_set_port (address, port);
  return TRUE;
}

static TuttiAddress
blank_address (sa_family_t family, uint32_t length)
{
  return (TuttiAddress){ .v6 = { .sin6_family = family }, .length = length };
}

TuttiAddress
tutti_address_unix (void)
{
  return blank_address (AF_UNIX, sizeof (sa_family_t));
}

TuttiAddress
tutti_address_loopback (void)
{
  TuttiAddress address = blank_address (AF_INET, sizeof address.v4);

  address.v4.sin_addr.s_addr = htonl (INADDR_LOOPBACK);
  return address;
}

TuttiAddress
tutti_address_wildcard (const TuttiAddress *like)
{
  TuttiAddress address = blank_address (like->any.sa_family, like->length);

  tutti_address_set_port (&address, tutti_address_port (like));
  return address;
}

gboolean
tutti_address_is_loopback (const TuttiAddress *address)
{
  if (address->any.sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK (&address->v6.sin6_addr);
  return address->any.sa_family == AF_INET &&
         ntohl (address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

gboolean
tutti_address_is_valid (const TuttiAddress *address)
{
  switch (address->any.sa_family) {
  case AF_INET:
    return address->length == sizeof address->v4;
  case AF_INET6:
    return address->length == sizeof address->v6;
  case AF_UNIX:
    /* Only abstract names, which start with a zero: never a path that a peer chose. */
    return address->length <= sizeof address->v6 && address->any.sa_data[0] == '\0';
  default:
    return FALSE;
  }
}

/* Both families keep the port in the same place. */
int
tutti_address_port (const TuttiAddress *address)
{
  return ntohs (address->v4.sin_port);
}

void
tutti_address_set_port (TuttiAddress *address, int port)
{
  address->v4.sin_port = htons (port);
}

char *
tutti_address_describe (const TuttiAddress *address)
{
  char host[NI_MAXHOST];

  if (address->any.sa_family == AF_UNIX ||
      getnameinfo (&address->any, address->length, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0)
    return g_strdup ("a local socket");
  return g_strdup_printf (address->any.sa_family == AF_INET6 ? "[%s]:%d" : "%s:%d", host,
                          tutti_address_port (address));
}

static void
set_option (int fd, int level, int name, int value)
{
  setsockopt (fd, level, name, &value, sizeof value);
}

int
tutti_socket_listen (const TuttiAddress *address, GError **error)
{
  int fd = socket (address->any.sa_family, SOCKET_TYPE, 0);

  if (fd >= 0 && address->any.sa_family != AF_UNIX && tutti_address_port (address) != 0)
    set_option (fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (fd >= 0 && bind (fd, &address->any, address->length) == 0 && listen (fd, SOMAXCONN) == 0)
    return fd;

  const int reason = errno;
  g_autofree char *where = tutti_address_describe (address);
  tutti_close (&fd);
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "cannot listen on %s: %s", where,
               g_strerror (reason));
  return -1;
}

int
tutti_socket_dial (const TuttiAddress *address)
{
  return tutti_socket_dial_from (NULL, address);
}

int
tutti_socket_dial_from (const TuttiAddress *own, const TuttiAddress *address)
{
  int fd = socket (address->any.sa_family, SOCKET_TYPE, 0);

  if (fd >= 0 && own != NULL && own->any.sa_family == address->any.sa_family) {
    TuttiAddress source = *own;
    tutti_address_set_port (&source, 0);
    if (bind (fd, &source.any, source.length) != 0)
      tutti_close (&fd);
  }
  if (fd >= 0 && address->any.sa_family != AF_UNIX)
    set_option (fd, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES);
  if (fd >= 0 && connect (fd, &address->any, address->length) != 0 && errno != EINPROGRESS)
    tutti_close (&fd);
  return fd;
}

void
tutti_socket_linger (int fd, double deadline)
{
  int unacknowledged = 0;

  while (ioctl (fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0 &&
         tutti_now () < deadline) {
    char unwanted[16 << 10];
    const ssize_t n = recv (fd, unwanted, sizeof unwanted, 0);
    if (n == 0 || (n < 0 && !tutti_would_block ()))
      return;
    tutti_socket_await (fd, POLLIN, 0.001);
  }
}

int
tutti_socket_fault (int fd)
{
  int fault = 0;
  socklen_t length = sizeof fault;

  return getsockopt (fd, SOL_SOCKET, SO_ERROR, &fault, &length) == 0 ? fault : errno;
}

TuttiAddress
tutti_socket_address (int fd)
{
  TuttiAddress address = blank_address (AF_UNSPEC, sizeof address.v6);

  getsockname (fd, &address.any, &address.length);
  return address;
}

void
tutti_socket_tune_tcp (int fd)
{
  const TuttiAddress own = tutti_socket_address (fd);

  /* Loopback has no congestion, and an algorithm that paces, such as BBR, only holds it back. */
  if (tutti_address_is_loopback (&own))
    setsockopt (fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen ("reno"));
  set_option (fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option (fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option (fd, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
  set_option (fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
  set_option (fd, IPPROTO_TCP, TCP_KEEPCNT, N_PROBES);
}

gboolean
tutti_socket_has_lost_peer (int fd)
{
  struct tcp_info info;
  socklen_t length = sizeof info;

  return getsockopt (fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
         info.tcpi_last_ack_recv > (IDLE_SECONDS + N_PROBES * PROBE_SECONDS) * 1000;
}

gboolean
tutti_socket_await (int fd, short events, double seconds)
{
  const double deadline = tutti_now () + seconds;
  struct pollfd wanted = { .fd = fd, .events = events };

  do {
    if (poll (&wanted, 1, tutti_poll_timeout (deadline - tutti_now ())) > 0)
      return TRUE;
  } while (tutti_now () < deadline);
  return FALSE;
}

gboolean
tutti_would_block (void)
{
  return errno == EAGAIN || errno == EINTR;
}

void
tutti_close (int *fd)
{
  const int reason = errno;

  if (*fd >= 0)
    close (*fd);
  *fd = -1;
  errno = reason;
}

gboolean
tutti_fail_errno (GError **error, const char *action)
{
  const int reason = errno;
  const gboolean peer_is_gone = reason == EPIPE || reason == ECONNRESET || reason == ECONNREFUSED;

  return tutti_fail (error, peer_is_gone ? TUTTI_ERROR_LOST : TUTTI_ERROR_SYSTEM, "cannot %s: %s%s",
                     action, g_strerror (reason),
                     reason == EMFILE ? "; raise the limit with ulimit -n" : "");
}
