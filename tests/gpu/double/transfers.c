/* A group on the GPU. Collectives are transfers too, through channels of their own. */
#include "tests/gpu/double/nccl.h"

#include <string.h>

typedef struct {
  Channel *channel;
  gboolean sends, has_started, is_done;
  int peer, previous; /* the transfer before it on its channel, or -1 */
  char *data;
  size_t bytes, at, in_flight;
  uint64_t signature;
} Transfer;

typedef struct {
  GArray *transfers;
  GPtrArray
      *inputs; /* for each request, where all ranks' inputs to its reduction gather; or NULL */
  gint64 deadline, start;
} Running;

static gboolean
has_transfer (const Request *request, int peer, gboolean sends)
{
  const int rank = request->comm->rank, from = sends ? rank : peer, to = sends ? peer : rank;

  if (request->kind <= RECV)
    return peer == request->peer && sends == (request->kind == SEND);
  return request->kind == REDUCE ? to == request->peer
                                 : request->kind != BROADCAST || from == request->peer;
}

static Channel *
channel_of (const Request *request, int peer, gboolean sends)
{
  const Comm *comm = request->comm;
  const int from = sends ? comm->rank : peer, to = sends ? peer : comm->rank;

  return &comm->world
              ->channels[((request->kind > RECV) * comm->n_ranks + from) * comm->n_ranks + to];
}

gboolean
connect_request (const Request *request)
{
  gboolean is_connected = TRUE;

  for (int i = 0; i < 2 * request->comm->n_ranks; i++) {
    if (!has_transfer (request, i / 2, i % 2))
      continue;
    Channel *channel = channel_of (request, i / 2, i % 2);
    channel->is_connected[i % 2] = TRUE;
    is_connected &= channel->is_connected[1 - i % 2];
  }
  return is_connected;
}

static void
add_transfers (Running *running, const Request *request)
{
  const size_t bytes = request->count * type_size (request->type);
  const int n_ranks = request->comm->n_ranks;
  const gboolean reduces = request->kind == ALL_REDUCE || request->kind == REDUCE_SCATTER ||
                           (request->kind == REDUCE && request->peer == request->comm->rank);
  char *inputs = reduces ? g_malloc (n_ranks * bytes) : NULL;
  const uint64_t collective = request->kind << 24 | request->op << 16 | request->peer << 8;

  g_ptr_array_add (running->inputs, inputs);
  for (int i = 0; i < 2 * n_ranks; i++) {
    const int peer = i / 2, sends = i % 2;
    if (!has_transfer (request, peer, sends))
      continue;

    Transfer transfer = { channel_of (request, peer, sends),
                          sends,
                          .peer = peer,
                          .previous = -1,
                          .bytes = bytes,
                          .signature = (request->kind > RECV ? collective : 0) | request->type };
    if (sends)
      transfer.data =
          (char *) request->input + (request->kind == REDUCE_SCATTER ? peer * bytes : 0);
    else
      transfer.data = reduces ? inputs + peer * bytes
                              : request->output + (request->kind == ALL_GATHER ? peer * bytes : 0);
    for (guint j = 0; j < running->transfers->len; j++) {
      const Transfer *other = &g_array_index (running->transfers, Transfer, j);
      if (other->channel == transfer.channel && other->sends == sends)
        transfer.previous = (int) j;
    }
    g_array_append_val (running->transfers, transfer);
  }
}

static gboolean
advance_receive (Transfer *transfer)
{
  Channel *channel = transfer->channel;

  if (!transfer->has_started) {
    channel->bytes = transfer->bytes;
    channel->signature = transfer->signature;
    transfer->has_started = TRUE;
    channel->is_posted = TRUE;
    return TRUE;
  }

  const size_t n_filled = channel->n_filled;
  if (n_filled == 0)
    return FALSE;
  if (n_filled > 1)
    memcpy (transfer->data + transfer->at, channel->chunk, n_filled - 1);
  transfer->at += n_filled - 1;
  transfer->is_done = transfer->at == transfer->bytes;
  channel->is_posted = !transfer->is_done;
  channel->n_filled = 0;
  return TRUE;
}

static gboolean
advance_send (const Comm *comm, Transfer *transfer)
{
  Channel *channel = transfer->channel;

  if (channel->n_filled > 0 || (!transfer->has_started && !channel->is_posted))
    return FALSE;
  if (!transfer->has_started &&
      (channel->bytes != transfer->bytes || channel->signature != transfer->signature)) {
    g_printerr ("double: rank %d sends %zu bytes (%#lx), but rank %d receives %zu (%#lx)\n",
                comm->rank, transfer->bytes, transfer->signature, transfer->peer, channel->bytes,
                channel->signature);
    comm->world->failure = INVALID_USAGE;
    return TRUE;
  }
  transfer->at += transfer->in_flight;
  transfer->is_done = transfer->has_started && transfer->at == transfer->bytes;
  transfer->has_started = TRUE;
  if (!transfer->is_done) {
    transfer->in_flight = MIN (transfer->bytes - transfer->at, CHUNK_BYTES);
    if (transfer->in_flight > 0)
      memcpy (channel->chunk, transfer->data + transfer->at, transfer->in_flight);
    channel->n_filled = transfer->in_flight + 1;
  }
  return TRUE;
}

static Outcome
advance_all (Comm *comm, Running *running)
{
  Transfer *transfers = (Transfer *) running->transfers->data;
  gboolean has_moved = FALSE, is_done = TRUE;

  for (guint i = 0; i < running->transfers->len; i++) {
    Transfer *transfer = &transfers[i];
    if (!transfer->is_done && (transfer->previous < 0 || transfers[transfer->previous].is_done)) {
      const gboolean has_left = comm->world->ranks[transfer->peer].has_left;
      if (transfer->sends ? advance_send (comm, transfer) : advance_receive (transfer))
        has_moved = TRUE;
      else if (has_left)
        comm->failure = REMOTE_ERROR;
    }
    is_done &= transfer->is_done;
  }
  if (has_moved) {
    running->deadline = 0;
  } else if (running->deadline == 0) {
    running->deadline = deadline_from_now ();
  } else if (g_get_monotonic_time () > running->deadline) {
    g_printerr ("double: a group of rank %d waits in vain for its peers\n", comm->rank);
    comm->failure = SYSTEM_ERROR;
  }
  return is_done ? DONE : has_moved ? MOVED : STALLED;
}

/* After a failure the group just ends, and ncclCommGetAsyncError() tells of it. */
Outcome
run_requests (const void *data, void **state)
{
  const Request *requests = data;
  Comm *comm = requests[0].comm;
  const gboolean has_failed =
      comm->world == NULL || comm->is_aborted || comm->failure != 0 || comm->world->failure != 0;
  Running *running = *state;

  if (running == NULL) {
    *state = running = g_new (Running, 1);
    *running = (Running){ g_array_new (FALSE, FALSE, sizeof (Transfer)),
                          g_ptr_array_new_with_free_func (g_free), 0, 0 };
    for (const Request *request = requests; request->comm != NULL && !has_failed; request++) {
      const gint64 start = g_get_monotonic_time () + delay_of (request);
      running->start = MAX (running->start, start);
      add_transfers (running, request);
    }
  }
  if (!has_failed && g_get_monotonic_time () < running->start)
    return STALLED;

  const Outcome outcome = has_failed ? DONE : advance_all (comm, running);
  if (outcome != DONE)
    return outcome;
  for (guint i = 0; i < running->inputs->len && !has_failed; i++)
    if (running->inputs->pdata[i] != NULL)
      reduce_inputs (requests[i].output, running->inputs->pdata[i], comm->n_ranks,
                     requests[i].count, requests[i].type, requests[i].op);
  g_array_unref (running->transfers);
  g_ptr_array_unref (running->inputs);
  g_free (running);
  return DONE;
}
