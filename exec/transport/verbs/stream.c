#include "exec/kernels/kernels.h"
#include "exec/os/clock.h"
#include "exec/transport/verbs/private.h"

#define HEAD sizeof (TuttiRecordHead)
#define ALIGNMENT 64

/* Smaller records keep to one queue pair, on which they cannot wait for each other. */
#define MIN_TO_STRIPE ((size_t) 8 << 10)

/* An immediate value is this bit with a count of delivered records, or else a record's offset
 * with its number in the window. */
#define ACK_BIT 0x80000000u

G_STATIC_ASSERT (HEAD == ALIGNMENT && TUTTI_RING_BYTES * TUTTI_WINDOW <= ACK_BIT);

static TuttiRecord *
record_at (TuttiVerbsEndpoint *endpoint, uint32_t number)
{
  return &endpoint->records[number % TUTTI_WINDOW];
}

static TuttiRecordHead *
head_of (const TuttiVerbsEndpoint *endpoint, const TuttiRecord *record)
{
  return (TuttiRecordHead *) (endpoint->out + record->offset);
}

/* Finds the next place in the ring, which never wraps. Returns: whether it is free. */
static gboolean
reserve (const TuttiVerbsEndpoint *endpoint, size_t bytes, TuttiRecord *record)
{
  uint64_t start = endpoint->written_end;

  if (start % TUTTI_RING_BYTES + bytes > TUTTI_RING_BYTES)
    start += TUTTI_RING_BYTES - start % TUTTI_RING_BYTES;
  *record = (TuttiRecord){ .end = start + (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
                           .offset = start % TUTTI_RING_BYTES,
                           .bytes = bytes };
  return record->end - endpoint->released_end <= TUTTI_RING_BYTES &&
         endpoint->n_written - endpoint->n_released < endpoint->window;
}

/* Without queue pairs, a small message takes the socket, since its sender may not come back to the
 * endpoint before the message is needed. Both ends of a large one are sure to, so that waits. */
static gboolean
find_way (TuttiVerbsEndpoint *endpoint, const TuttiFrame *frame, TuttiRecord *record)
{
  if (endpoint->state == TUTTI_ON_SOCKET)
    return endpoint->unsent->len == 0;
  if (endpoint->state != TUTTI_ESTABLISHED)
    return endpoint->state < TUTTI_ESTABLISHED && endpoint->unsent->len == 0 &&
           frame->kind != TUTTI_FRAME_CTS && frame->kind != TUTTI_FRAME_DATA;

  const gboolean stripes = frame->length >= MIN_TO_STRIPE;
  record->qp = &endpoint->qps[stripes ? endpoint->next_qp % endpoint->n_qps : 0];
  if (!tutti_qp_has_room (record->qp, 2))
    return FALSE;
  endpoint->next_qp = (endpoint->next_qp + stripes) % endpoint->n_qps;
  return TRUE;
}

static void
send_by_socket (TuttiVerbsEndpoint *endpoint, uint32_t number)
{
  const TuttiRecord *record = record_at (endpoint, number);
  TuttiRecordHead *head = head_of (endpoint, record);
  const TuttiOobMessage message = {
    .kind = TUTTI_OOB_RECORD, .length = record->bytes, .number = number, .offset = record->offset
  };

  if (record->zcopy != NULL)
    memcpy (head + 1, record->zcopy, head->frame.length);
  head->flags &= ~TUTTI_RECORD_PLACED;
  tutti_oob_send (endpoint, message, head);
}

/* A payload that bypasses a ring goes first, so its head's arrival vouches for it. */
static void
send_by_qp (TuttiVerbsEndpoint *endpoint, uint32_t number, const struct ibv_mr *exposed)
{
  TuttiRecord *record = record_at (endpoint, number);
  TuttiRecordHead *head = head_of (endpoint, record);
  TuttiQueuePair *qp = record->qp;
  const uint32_t immediate = record->offset * TUTTI_WINDOW + number % TUTTI_WINDOW;
  const TuttiRdmaAddress source = { (uintptr_t) head, qp->rings->lkey };
  const TuttiRdmaAddress target = { endpoint->peer_ring + record->offset, qp->peer.ring_key };
  TuttiRdmaAddress from = { source.address + HEAD, source.key };
  TuttiRdmaAddress to = { target.address + HEAD, target.key };

  if (head->frame.kind == TUTTI_FRAME_DATA &&
      tutti_rkeys_use (endpoint, &head->frame, (int) (qp - endpoint->qps), &to))
    head->flags |= TUTTI_RECORD_PLACED;
  if (exposed != NULL)
    from = (TuttiRdmaAddress){ (uintptr_t) record->zcopy, exposed->lkey };

  const gboolean apart = exposed != NULL || (head->flags & TUTTI_RECORD_PLACED) != 0;
  const uint64_t payload = apart ? tutti_qp_write (qp, from, to, head->frame.length, NULL) : 0;
  const uint64_t rest =
      tutti_qp_write (qp, source, target, apart ? HEAD : record->bytes, &immediate);
  record->last_read = MAX (payload, rest);
  record->last_write = qp->n_queued;
  /* The NIC is to send this while the next is copied. */
  if (exposed == NULL && head->frame.length > TUTTI_EAGER_BYTES) {
    tutti_qp_post (qp);
    tutti_rdma_activate (endpoint);
  }
}

/* Only long-lived memory is sent from where it lies: to register other memory costs as much as to
 * copy it, and the copy overlaps with the writes before it. */
static const struct ibv_mr *
borrow (const TuttiRecord *record, const struct iovec *pieces, int n_pieces)
{
  if (record->qp == NULL || n_pieces != 1 || pieces[0].iov_len <= TUTTI_EAGER_BYTES)
    return NULL;
  return tutti_region_registration (&record->qp->nic->registrar, pieces[0].iov_base,
                                    pieces[0].iov_len);
}

static gboolean
wants_ack (TuttiVerbsEndpoint *endpoint, const TuttiRecord *record)
{
  if (record->zcopy == NULL && record->end - endpoint->end_at_ack_request < TUTTI_RING_BYTES / 4 &&
      endpoint->n_written - endpoint->n_at_ack_request < endpoint->window / 4)
    return FALSE;
  endpoint->end_at_ack_request = record->end;
  endpoint->n_at_ack_request = endpoint->n_written;
  return TRUE;
}

TuttiWriteResult
tutti_stream_write (TuttiEndpoint *base, const TuttiFrame *frame, const struct iovec *pieces,
                    int n_pieces)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;
  const gboolean is_ready = frame->kind == TUTTI_FRAME_CTS;
  TuttiRecord record;

  if (G_UNLIKELY (endpoint->state == TUTTI_CUT_OFF) && endpoint->needed_since == 0) {
    endpoint->needed_since = tutti_now ();
    tutti_rdma_activate (endpoint);
  }
  if (!reserve (endpoint, HEAD + (is_ready ? sizeof (TuttiRemoteKeys) : frame->length), &record) ||
      !find_way (endpoint, frame, &record))
    return TUTTI_WRITE_FULL;

  TuttiRecordHead *head = head_of (endpoint, &record);
  const struct ibv_mr *exposed = borrow (&record, pieces, n_pieces);
  char *next = (char *) (head + 1);

  *head = (TuttiRecordHead){ .frame = *frame, .n_delivered = endpoint->n_delivered };
  record.zcopy = exposed != NULL ? pieces[0].iov_base : NULL;
  for (int i = 0; exposed == NULL && i < n_pieces; i++) {
    tutti_copy (next, pieces[i].iov_base, pieces[i].iov_len);
    next += pieces[i].iov_len;
  }
  if (is_ready && record.qp != NULL &&
      tutti_rkeys_give (endpoint, frame, (TuttiRemoteKeys *) (head + 1)))
    head->flags |= TUTTI_RECORD_HAS_RKEYS;
  if (wants_ack (endpoint, &record))
    head->flags |= TUTTI_RECORD_WANTS_ACK;

  const uint32_t number = endpoint->n_written++;
  *record_at (endpoint, number) = record;
  endpoint->written_end = record.end;
  if (record.qp != NULL)
    send_by_qp (endpoint, number, exposed);
  else
    send_by_socket (endpoint, number);
  return exposed != NULL ? TUTTI_WRITE_BORROWED : TUTTI_WRITE_DONE;
}

void
tutti_stream_flush (TuttiEndpoint *base)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;

  if (G_UNLIKELY (endpoint->state != TUTTI_ESTABLISHED)) {
    if (endpoint->state == TUTTI_ON_SOCKET && endpoint->owes_ack) {
      tutti_oob_send (endpoint, (TuttiOobMessage){ .kind = TUTTI_OOB_ACK }, NULL);
      endpoint->owes_ack = FALSE;
    }
    return;
  }
  if (endpoint->owes_ack && tutti_qp_has_room (endpoint->qps, 1)) {
    const uint32_t immediate = ACK_BIT | endpoint->n_delivered;
    tutti_qp_write (endpoint->qps, (TuttiRdmaAddress){ 0, 0 },
                    (TuttiRdmaAddress){ endpoint->peer_ring, endpoint->qps->peer.ring_key }, 0,
                    &immediate);
    endpoint->owes_ack = FALSE;
  }
  for (int i = 0; i < endpoint->n_qps; i++)
    if (endpoint->qps[i].n_unposted > 0) {
      tutti_qp_post (&endpoint->qps[i]);
      tutti_rdma_activate (endpoint);
    }
}

/* Acknowledgements may overtake each other. */
void
tutti_stream_acknowledge (TuttiVerbsEndpoint *endpoint, uint32_t n_delivered)
{
  const uint32_t n_more = (n_delivered - endpoint->n_acknowledged) & ~ACK_BIT;

  if (n_more <= endpoint->n_written - endpoint->n_acknowledged)
    endpoint->n_acknowledged += n_more;
}

static void
receive_immediate (void *data, uint32_t immediate)
{
  TuttiVerbsEndpoint *endpoint = data;

  if (immediate & ACK_BIT)
    tutti_stream_acknowledge (endpoint, immediate);
  else
    endpoint->arrivals[immediate % TUTTI_WINDOW] = immediate / TUTTI_WINDOW + 1;
}

gboolean
tutti_stream_collect (TuttiVerbsEndpoint *endpoint)
{
  int n_completions = 0;

  for (int i = 0; i < endpoint->n_qps; i++) {
    TuttiQueuePair *qp = &endpoint->qps[i];
    const uint64_t n_completed = qp->n_completed;

    for (int n = TUTTI_QP_BATCH; n == TUTTI_QP_BATCH; n_completions += n)
      n = tutti_qp_poll (qp, receive_immediate, endpoint);
    if (qp->n_completed != n_completed) {
      endpoint->just_failed = 0;
      endpoint->proven |= tutti_nic_pair_bit (qp->pair);
    }
  }
  return n_completions > 0;
}

gboolean
tutti_stream_accept (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message,
                     const void *record)
{
  uint32_t *arrival = &endpoint->arrivals[message->number % TUTTI_WINDOW];

  if (message->offset > TUTTI_RING_BYTES - message->length)
    return FALSE;
  if (message->number - endpoint->n_delivered < TUTTI_WINDOW && *arrival == 0) {
    memcpy (endpoint->in + message->offset, record, message->length);
    *arrival = message->offset + 1;
  }
  return TRUE;
}

/* Returns: FALSE if no rank would have written the record. */
static gboolean
deliver_record (TuttiVerbsEndpoint *endpoint, size_t offset)
{
  if (offset % ALIGNMENT != 0 || offset >= TUTTI_RING_BYTES)
    return FALSE;

  const TuttiRecordHead *head = (const TuttiRecordHead *) (endpoint->in + offset);
  const uint32_t flags = head->flags;
  const size_t room = TUTTI_RING_BYTES - offset - HEAD;
  TuttiFrame frame;

  if (!tutti_frame_parse (head, HEAD, &frame, NULL) || frame.length > room ||
      ((flags & TUTTI_RECORD_HAS_RKEYS) && sizeof (TuttiRemoteKeys) > room) ||
      ((flags & TUTTI_RECORD_PLACED) && frame.kind != TUTTI_FRAME_DATA))
    return FALSE;
  tutti_stream_acknowledge (endpoint, head->n_delivered);
  endpoint->owes_ack |= (flags & TUTTI_RECORD_WANTS_ACK) != 0;
  if (flags & TUTTI_RECORD_HAS_RKEYS)
    tutti_rkeys_take (endpoint, &frame, (const TuttiRemoteKeys *) (head + 1));
  if (frame.kind == TUTTI_FRAME_DATA)
    tutti_rkeys_close_if_done (endpoint, &frame);
  endpoint->base.setup.events->deliver (endpoint->base.setup.owner, &frame,
                                        flags & TUTTI_RECORD_PLACED ? NULL : head + 1);
  return TRUE;
}

static void
release_zcopy (TuttiVerbsEndpoint *endpoint, TuttiRecord *record)
{
  if (record->zcopy != NULL)
    endpoint->base.setup.events->returned (endpoint->base.setup.owner);
  record->zcopy = NULL;
}

/* A record's memory is free once no resend and no NIC can need it. */
static void
release_records (TuttiVerbsEndpoint *endpoint)
{
  for (; endpoint->n_released != endpoint->n_acknowledged; endpoint->n_released++) {
    TuttiRecord *record = record_at (endpoint, endpoint->n_released);
    if (record->qp != NULL && record->qp->n_completed < record->last_read)
      return;
    endpoint->released_end = record->end;
    release_zcopy (endpoint, record);
  }
}

gboolean
tutti_stream_deliver (TuttiVerbsEndpoint *endpoint)
{
  const uint32_t n_delivered = endpoint->n_delivered, n_released = endpoint->n_released;

  while (endpoint->state != TUTTI_ENDED && !endpoint->is_closing &&
         endpoint->arrivals[endpoint->n_delivered % TUTTI_WINDOW] != 0) {
    uint32_t *arrival = &endpoint->arrivals[endpoint->n_delivered % TUTTI_WINDOW];
    if (!deliver_record (endpoint, *arrival - 1))
      tutti_verbs_reject (endpoint);
    *arrival = 0;
    endpoint->n_delivered++;
  }
  release_records (endpoint);
  return endpoint->n_delivered != n_delivered || endpoint->n_released != n_released;
}

/* While both ends stay, only the peer's word shows that it has a record. A rank that leaves has
 * the word of the peer's NIC too, since the peer will keep whatever that has taken. */
static gboolean
may_be_lacking (const TuttiVerbsEndpoint *endpoint, uint32_t number, const TuttiRecord *record)
{
  if (number - endpoint->n_acknowledged >= TUTTI_WINDOW || record->qp == NULL)
    return FALSE;
  return endpoint->is_closing ? record->qp->n_completed < record->last_write
                              : endpoint->state < TUTTI_PARTING;
}

void
tutti_stream_salvage (TuttiVerbsEndpoint *endpoint)
{
  for (uint32_t number = endpoint->n_released; number != endpoint->n_written; number++) {
    TuttiRecord *record = record_at (endpoint, number);
    if (may_be_lacking (endpoint, number, record))
      send_by_socket (endpoint, number);
    record->qp = NULL;
  }
}

gboolean
tutti_stream_has_zcopies (const TuttiVerbsEndpoint *endpoint)
{
  for (uint32_t number = endpoint->n_released; number != endpoint->n_written; number++)
    if (endpoint->records[number % TUTTI_WINDOW].zcopy != NULL)
      return TRUE;
  return FALSE;
}

void
tutti_stream_release_zcopies (TuttiVerbsEndpoint *endpoint)
{
  for (uint32_t number = endpoint->n_released; number != endpoint->n_written; number++)
    release_zcopy (endpoint, record_at (endpoint, number));
}
