/* Symmetric windows. The ranks of a host hand each other the file behind their windows over a Unix
 * socket, and each maps the others' parts of it. */
#include "base/core/error.h"
#include "exec/api/common/extent.h"
#include "exec/api/hccl/private.h"
#include "exec/memory/heap.h"
#include "exec/memory/memory.h"
#include "hccl/hccl_sym_win.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

typedef struct {
  TuttiHandle handle;
  TuttiCommunicator *comm;
  TuttiExtent extent;
  int n_ranks, rank;
  char **starts; /* by rank; NULL for those of other hosts */
} Window;

/* What a rank tells the others of its window. */
typedef struct {
  uint64_t bytes, offset;
  uint64_t ticket[2]; /* that a peer shows at the address */
  TuttiAddress address;
} Offer;

typedef struct {
  uint64_t ticket[2];
  int64_t rank;
} Handshake;

/* One rank's part in a registration. After a failure it goes on, so that all learn of that. */
typedef struct {
  Window *window;
  TuttiHeapPlace place;
  int listener;
  Offer *offers;
  GError *error;
} Exchange;

static TuttiHandleKind window_kind = { .size = sizeof (Window) };

static size_t
into_page (uint64_t position)
{
  return position % sysconf (_SC_PAGESIZE);
}

static void
window_free (Window *window)
{
  for (int rank = 0; rank < window->n_ranks; rank++) {
    char *start = window->starts[rank];
    const size_t skipped = into_page ((uintptr_t) start);
    if (rank != window->rank && start != NULL)
      munmap (start - skipped, skipped + window->extent.bytes);
  }
  g_free (window->starts);
  tutti_handle_free (&window->handle);
}

static gboolean
make_offer (Exchange *exchange, Offer *offer, GError **error)
{
  const TuttiExtent *extent = &exchange->window->extent;
  const TuttiAddress any = tutti_address_unix ();

  offer->bytes = extent->bytes;
  if (extent->bytes > exchange->window->comm->config.window_bytes)
    return tutti_refuse (error, "the window is larger than hcclSymWinMaxMemSizePerRank");
  if (tutti_heap_locate (extent->start, &exchange->place) < extent->bytes)
    return tutti_refuse (error, "the window must lie in one block from aclrtMalloc or aclrtMapMem");
  if (getrandom (offer->ticket, sizeof offer->ticket, 0) != sizeof offer->ticket)
    return tutti_fail_errno (error, "draw a ticket");
  if ((exchange->listener = tutti_socket_listen (&any, error)) < 0)
    return FALSE;
  offer->offset = exchange->place.offset;
  offer->address = tutti_socket_address (exchange->listener);
  return TRUE;
}

/* The connection waits in the peer's backlog, with the descriptor in it. */
static gboolean
send_window (const Exchange *exchange, const Offer *offer, GError **error)
{
  const Handshake handshake = { { offer->ticket[0], offer->ticket[1] }, exchange->window->rank };
  int fd = tutti_socket_dial (&offer->address);
  const gboolean sent = fd >= 0 &&
                        send (fd, &handshake, sizeof handshake, MSG_NOSIGNAL) == sizeof handshake &&
                        tutti_descriptor_send (fd, exchange->place.fd);

  tutti_close (&fd);
  return sent || tutti_fail_errno (error, "hand the window to a peer");
}

static gboolean
send_to_all (const Exchange *exchange, GError **error)
{
  const Window *window = exchange->window;

  for (int rank = 0; rank < window->n_ranks; rank++)
    if (exchange->offers[rank].bytes != window->extent.bytes)
      return tutti_fail (error, TUTTI_ERROR_MISMATCH,
                         "ranks disagree on the size: rank %d has %zu, and rank %d has "
                         "%" G_GUINT64_FORMAT,
                         window->rank, window->extent.bytes, rank, exchange->offers[rank].bytes);
  for (int rank = 0; rank < window->n_ranks; rank++) {
    const Offer *offer = &exchange->offers[rank];
    if (rank != window->rank && tutti_communicator_shares_host (window->comm, rank) &&
        offer->address.length > 0 && tutti_address_is_valid (&offer->address) &&
        !send_window (exchange, offer, error))
      return FALSE;
  }
  return TRUE;
}

/* A stranger has no ticket, and is dropped. */
static void
receive_window (const Exchange *exchange, int connection)
{
  Window *window = exchange->window;
  Handshake handshake;
  int file = -1;

  if (recv (connection, &handshake, sizeof handshake, 0) != sizeof handshake ||
      memcmp (handshake.ticket, exchange->offers[window->rank].ticket, sizeof handshake.ticket) !=
          0 ||
      handshake.rank < 0 || handshake.rank >= window->n_ranks ||
      window->starts[handshake.rank] != NULL)
    return;
  tutti_descriptor_receive (connection, &file);

  const uint64_t offset = exchange->offers[handshake.rank].offset;
  const size_t skipped = into_page (offset);
  char *start = mmap (NULL, skipped + window->extent.bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                      file, (off_t) (offset - skipped));
  if (start != MAP_FAILED)
    window->starts[handshake.rank] = start + skipped;
  tutti_close (&file);
}

static gboolean
receive_from_all (const Exchange *exchange, GError **error)
{
  const Window *window = exchange->window;

  for (int fd;
       (fd = accept4 (exchange->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
    receive_window (exchange, fd);
    tutti_close (&fd);
  }
  for (int rank = 0; rank < window->n_ranks; rank++)
    if (tutti_communicator_shares_host (window->comm, rank) && window->starts[rank] == NULL)
      return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot map the window of rank %d", rank);
  return TRUE;
}

/* A barrier, after which all fail if any has. */
static gboolean
agree (const char *call, const Exchange *exchange, GError **error)
{
  const Window *window = exchange->window;
  const gint8 own = (gint8) (exchange->error != NULL ? exchange->error->code : -1);
  g_autofree gint8 *codes = g_malloc (window->n_ranks);

  if (!tutti_communicator_gather (call, window->comm, &own, codes, sizeof own, error))
    return FALSE;
  if (exchange->error != NULL)
    return tutti_fail (error, own, "%s: %s", call, exchange->error->message);
  for (int rank = 0; rank < window->n_ranks; rank++)
    if (codes[rank] >= 0)
      return tutti_fail (error, codes[rank], "%s has failed on rank %d", call, rank);
  return TRUE;
}

static void
exchange_clear (Exchange *exchange)
{
  tutti_close (&exchange->listener);
  g_clear_error (&exchange->error);
  g_free (exchange->offers);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Exchange, exchange_clear)

static gboolean
map_peers (const char *call, Window *window, GError **error)
{
  g_auto (Exchange) exchange = { window, .listener = -1, .offers = g_new (Offer, window->n_ranks) };
  Offer own;

  memset (&own, 0, sizeof own);
  make_offer (&exchange, &own, &exchange.error);
  if (!tutti_communicator_gather (call, window->comm, &own, exchange.offers, sizeof own, error))
    return FALSE;
  if (exchange.error == NULL)
    send_to_all (&exchange, &exchange.error);
  if (!agree (call, &exchange, error))
    return FALSE;
  receive_from_all (&exchange, &exchange.error);
  return agree (call, &exchange, error);
}

/* Those of all the device's communicators. */
static GSList **
windows_of (const TuttiCommunicator *comm)
{
  return &TUTTI_ACL_DEVICE (comm->device)->windows;
}

static gboolean
register_window (const TuttiBlockingCall *call, GError **error)
{
  TuttiCommunicator *own = call->comm;
  Window *window = tutti_handle_new (&window_kind);
  window->comm = own;
  window->extent = (TuttiExtent){ call->subject, call->bytes, NULL };
  window->n_ranks = own->size;
  window->rank = own->rank;
  window->starts = g_new0 (char *, own->size);
  window->starts[own->rank] = call->subject;
  if (!map_peers (call->name, window, error)) {
    window_free (window);
    return FALSE;
  }

  TUTTI_LOCK_DEVICE (own->device);
  tutti_region_add (call->subject, call->bytes);
  *windows_of (own) = g_slist_append (*windows_of (own), window);
  *call->result = window;
  return TRUE;
}

HcclResult
HcclCommSymWinRegister (HcclComm comm, void *addr, uint64_t size, HcclCommSymWindow *winHandle,
                        uint32_t flag)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (addr, HCCL_E_PTR);
  TUTTI_REQUIRE (winHandle, HCCL_E_PTR);
  TUTTI_REJECT_IF (size == 0 || flag != 1, HCCL_E_PARA, "needs a size, and 1 as the flag");
  return TUTTI_RESULT (
      tutti_group_blocking_call,
      (&(TuttiBlockingCall){ __func__, own, register_window, addr, size, winHandle }));
}

static void
deregister (Window *window)
{
  *windows_of (window->comm) = g_slist_remove (*windows_of (window->comm), window);
  tutti_region_remove (window->extent.start, window->extent.bytes);
  window_free (window);
}

void
tutti_windows_forget (TuttiCommunicator *comm)
{
  for (const GSList *item = *windows_of (comm), *next; item != NULL; item = next) {
    next = item->next;
    if (((Window *) item->data)->comm == comm)
      deregister (item->data);
  }
}

static gboolean
check_window (const char *call, const void *handle, GError **error)
{
  return tutti_handle_check (handle, &window_kind) != NULL ||
         tutti_refuse (error, "%s: winHandle is no window", call);
}

static HcclResult
get_window (const char *call, HcclCommSymWindow handle, Window **window)
{
  if ((*window = handle) == NULL)
    return tutti_reject (HCCL_E_PTR, "%s: winHandle is no window", call);
  return TUTTI_RESULT (check_window, call, handle);
}

/* The barrier lets a rank free its memory afterwards. */
static gboolean
deregister_together (const TuttiBlockingCall *call, GError **error)
{
  if (!check_window (call->name, call->subject, error))
    return FALSE;

  const gboolean have_met = tutti_communicator_barrier (call->name, call->comm, error);
  TUTTI_LOCK_DEVICE (call->comm->device);
  if (!check_window (call->name, call->subject, have_met ? error : NULL))
    return FALSE;
  deregister (call->subject);
  return have_met;
}

HcclResult
HcclCommSymWinDeregister (HcclCommSymWindow winHandle)
{
  Window *window = TUTTI_FIND (Window, get_window, winHandle);

  return TUTTI_RESULT (
      tutti_group_blocking_call,
      (&(TuttiBlockingCall){ __func__, window->comm, deregister_together, .subject = window }));
}

HcclResult
HcclCommSymWinGet (HcclComm comm, void *ptr, size_t size, HcclCommSymWindow *winHandle,
                   size_t *offset)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (ptr, HCCL_E_PTR);
  TUTTI_REQUIRE (winHandle, HCCL_E_PTR);
  TUTTI_REQUIRE (offset, HCCL_E_PTR);
  TUTTI_REJECT_IF (size == 0, HCCL_E_PARA, "the size is 0");

  TUTTI_LOCK_DEVICE (own->device);
  for (const GSList *item = *windows_of (own); item != NULL; item = item->next) {
    Window *window = item->data;
    if (window->comm == own && tutti_extent_holds (&window->extent, ptr, size)) {
      *winHandle = window;
      *offset = (char *) ptr - window->extent.start;
      return HCCL_SUCCESS;
    }
  }
  /* Programs ask in order to find out, so this is not worth a line. */
  *winHandle = NULL;
  tutti_remember ("HcclCommSymWinGet: no window holds these addresses");
  return HCCL_E_NOT_FOUND;
}

HcclResult
HcclSymWinGetPeerPointer (HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank, void **ptr)
{
  Window *window = TUTTI_FIND (Window, get_window, winHandle);

  TUTTI_REQUIRE (ptr, HCCL_E_PTR);
  TUTTI_REJECT_IF (peerRank >= (uint32_t) window->n_ranks || offset >= window->extent.bytes,
                   HCCL_E_PARA, "the window has %d ranks and %zu bytes", window->n_ranks,
                   window->extent.bytes);
  TUTTI_REJECT_IF (window->starts[peerRank] == NULL, HCCL_E_NOT_SUPPORT,
                   "rank %u is on another host", peerRank);
  *ptr = window->starts[peerRank] + offset;
  return HCCL_SUCCESS;
}
