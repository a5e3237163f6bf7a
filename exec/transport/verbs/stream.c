#include "exec/kernels/kernels.h"
#include "exec/os/clock.h"
#include "exec/transport/verbs/private.h"

#define HEAD sizeof (TuttiRecordHead)
#define ALIGNMENT 64

/* Smaller records keep to one strand, on which they cannot wait for each other. */
#define MIN_TO_STRIPE ((size_t) 8 << 10)

/* An immediate value is this bit with a count of delivered records, or else a record's offset
 * with its number in the window. */
#define ACK_BIT 0x80000000u

G_STATIC_ASSERT (HEAD == ALIGNMENT && TUTTI_RING_BYTES * TUTTI_WINDOW <= ACK_BIT);

static TuttiRecord *
record_at (TuttiVerbsPipe *pipe, uint32_t number)
{
  return &pipe->records[number % TUTTI_WINDOW];
}

static TuttiRecordHead *
head_of (const TuttiVerbsPipe *pipe, const TuttiRecord *record)
{
  return (TuttiRecordHead *) (pipe->out + record->offset);
}

/* Finds the next place in the ring, which never wraps. Returns: whether it is free. */
static gboolean
reserve (const TuttiVerbsPipe *pipe, size_t bytes, TuttiRecord *record)
{
  uint64_t start = pipe->written_end;

  if (start % TUTTI_RING_BYTES + bytes > TUTTI_RING_BYTES)
    start += TUTTI_RING_BYTES - start % TUTTI_RING_BYTES;
  *record = (TuttiRecord){ .end = start + (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
                           .offset = start % TUTTI_RING_BYTES,
                           .bytes = bytes };
  return record->end - pipe->released_end <= TUTTI_RING_BYTES &&
         pipe->n_written - pipe->n_released < pipe->window;
}

/* Without strands, a small message takes the socket, since its sender may not come back to the pipe
 * before the message is needed. Both ends of a large one are sure to, so that waits. */
static gboolean
find_way (TuttiVerbsPipe *pipe, const TuttiFrame *frame, TuttiRecord *record)
{
  if (pipe->state == TUTTI_ON_SOCKET)
    return pipe->unsent->len == 0;
  if (pipe->state != TUTTI_WIRED)
    return pipe->state < TUTTI_WIRED && pipe->unsent->len == 0 &&
           frame->kind != TUTTI_FRAME_READY && frame->kind != TUTTI_FRAME_DATA;

  const gboolean stripes = frame->length >= MIN_TO_STRIPE;
  record->strand = &pipe->strands[stripes ? pipe->next_strand % pipe->n_strands : 0];
  if (!tutti_strand_has_room (record->strand, 2))
    return FALSE;
  pipe->next_strand = (pipe->next_strand + stripes) % pipe->n_strands;
  return TRUE;
}

static void
send_by_socket (TuttiVerbsPipe *pipe, uint32_t number)
{
  const TuttiRecord *record = record_at (pipe, number);
  TuttiRecordHead *head = head_of (pipe, record);
  const TuttiNote note = {
    .kind = TUTTI_NOTE_RECORD, .length = record->bytes, .number = number, .offset = record->offset
  };

  if (record->loan != NULL)
    memcpy (head + 1, record->loan, head->frame.length);
  head->flags &= ~TUTTI_RECORD_PLACED;
  tutti_note_send (pipe, note, head);
}

/* A payload that bypasses a ring goes first, so its head's arrival vouches for it. */
static void
send_by_strand (TuttiVerbsPipe *pipe, uint32_t number, const struct ibv_mr *lent)
{
  TuttiRecord *record = record_at (pipe, number);
  TuttiRecordHead *head = head_of (pipe, record);
  TuttiStrand *strand = record->strand;
  const uint32_t immediate = record->offset * TUTTI_WINDOW + number % TUTTI_WINDOW;
  const TuttiPlace source = { (uintptr_t) head, strand->rings->lkey };
  const TuttiPlace target = { pipe->peer_ring + record->offset, strand->peer.ring_key };
  TuttiPlace from = { source.address + HEAD, source.key };
  TuttiPlace to = { target.address + HEAD, target.key };

  if (head->frame.kind == TUTTI_FRAME_DATA &&
      tutti_grant_use (pipe, &head->frame, (int) (strand - pipe->strands), &to))
    head->flags |= TUTTI_RECORD_PLACED;
  if (lent != NULL)
    from = (TuttiPlace){ (uintptr_t) record->loan, lent->lkey };

  const gboolean apart = lent != NULL || (head->flags & TUTTI_RECORD_PLACED) != 0;
  const uint64_t payload =
      apart ? tutti_strand_write (strand, from, to, head->frame.length, NULL) : 0;
  const uint64_t rest =
      tutti_strand_write (strand, source, target, apart ? HEAD : record->bytes, &immediate);
  record->last_read = MAX (payload, rest);
  record->last_write = strand->n_queued;
  /* The NIC is to send this while the next is copied. */
  if (lent == NULL && head->frame.length > TUTTI_EAGER_BYTES) {
    tutti_strand_post (strand);
    tutti_rdma_activate (pipe);
  }
}

/* Only long-lived memory is sent from where it lies: to register other memory costs as much as to
 * copy it, and the copy overlaps with the writes before it. */
static const struct ibv_mr *
borrow (const TuttiRecord *record, const struct iovec *pieces, int n_pieces)
{
  if (record->strand == NULL || n_pieces != 1 || pieces[0].iov_len <= TUTTI_EAGER_BYTES)
    return NULL;
  return tutti_region_registration (&record->strand->nic->registrar, pieces[0].iov_base,
                                    pieces[0].iov_len);
}

static gboolean
wants_ack (TuttiVerbsPipe *pipe, const TuttiRecord *record)
{
  if (record->loan == NULL && record->end - pipe->end_at_last_ask < TUTTI_RING_BYTES / 4 &&
      pipe->n_written - pipe->n_at_last_ask < pipe->window / 4)
    return FALSE;
  pipe->end_at_last_ask = record->end;
  pipe->n_at_last_ask = pipe->n_written;
  return TRUE;
}

TuttiWriteResult
tutti_stream_write (TuttiPipe *base, const TuttiFrame *frame, const struct iovec *pieces,
                    int n_pieces)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;
  const gboolean is_ready = frame->kind == TUTTI_FRAME_READY;
  TuttiRecord record;

  if (G_UNLIKELY (pipe->state == TUTTI_CUT_OFF) && pipe->needed_since == 0) {
    pipe->needed_since = tutti_now ();
    tutti_rdma_activate (pipe);
  }
  if (!reserve (pipe, HEAD + (is_ready ? sizeof (TuttiGrant) : frame->length), &record) ||
      !find_way (pipe, frame, &record))
    return TUTTI_WRITE_FULL;

  TuttiRecordHead *head = head_of (pipe, &record);
  const struct ibv_mr *lent = borrow (&record, pieces, n_pieces);
  char *next = (char *) (head + 1);

  *head = (TuttiRecordHead){ .frame = *frame, .n_delivered = pipe->n_delivered };
  record.loan = lent != NULL ? pieces[0].iov_base : NULL;
  for (int i = 0; lent == NULL && i < n_pieces; i++) {
    tutti_copy (next, pieces[i].iov_base, pieces[i].iov_len);
    next += pieces[i].iov_len;
  }
  if (is_ready && record.strand != NULL &&
      tutti_grant_give (pipe, frame, (TuttiGrant *) (head + 1)))
    head->flags |= TUTTI_RECORD_GRANTS;
  if (wants_ack (pipe, &record))
    head->flags |= TUTTI_RECORD_WANTS_ACK;

  const uint32_t number = pipe->n_written++;
  *record_at (pipe, number) = record;
  pipe->written_end = record.end;
  if (record.strand != NULL)
    send_by_strand (pipe, number, lent);
  else
    send_by_socket (pipe, number);
  return lent != NULL ? TUTTI_WRITE_BORROWED : TUTTI_WRITE_DONE;
}

void
tutti_stream_flush (TuttiPipe *base)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;

  if (G_UNLIKELY (pipe->state != TUTTI_WIRED)) {
    if (pipe->state == TUTTI_ON_SOCKET && pipe->owes_ack) {
      tutti_note_send (pipe, (TuttiNote){ .kind = TUTTI_NOTE_ACK }, NULL);
      pipe->owes_ack = FALSE;
    }
    return;
  }
  if (pipe->owes_ack && tutti_strand_has_room (pipe->strands, 1)) {
    const uint32_t immediate = ACK_BIT | pipe->n_delivered;
    tutti_strand_write (pipe->strands, (TuttiPlace){ 0, 0 },
                        (TuttiPlace){ pipe->peer_ring, pipe->strands->peer.ring_key }, 0,
                        &immediate);
    pipe->owes_ack = FALSE;
  }
  for (int i = 0; i < pipe->n_strands; i++)
    if (pipe->strands[i].n_unposted > 0) {
      tutti_strand_post (&pipe->strands[i]);
      tutti_rdma_activate (pipe);
    }
}

/* Acknowledgements may overtake each other. */
void
tutti_stream_acknowledge (TuttiVerbsPipe *pipe, uint32_t n_delivered)
{
  const uint32_t n_more = (n_delivered - pipe->n_acknowledged) & ~ACK_BIT;

  if (n_more <= pipe->n_written - pipe->n_acknowledged)
    pipe->n_acknowledged += n_more;
}

static void
hear_immediate (void *data, uint32_t immediate)
{
  TuttiVerbsPipe *pipe = data;

  if (immediate & ACK_BIT)
    tutti_stream_acknowledge (pipe, immediate);
  else
    pipe->arrivals[immediate % TUTTI_WINDOW] = immediate / TUTTI_WINDOW + 1;
}

gboolean
tutti_stream_collect (TuttiVerbsPipe *pipe)
{
  int n_completions = 0;

  for (int i = 0; i < pipe->n_strands; i++) {
    TuttiStrand *strand = &pipe->strands[i];
    const uint64_t n_completed = strand->n_completed;

    for (int n = TUTTI_STRAND_BATCH; n == TUTTI_STRAND_BATCH; n_completions += n)
      n = tutti_strand_poll (strand, hear_immediate, pipe);
    if (strand->n_completed != n_completed) {
      pipe->just_failed = 0;
      pipe->proven |= tutti_nic_pair_bit (strand->pair);
    }
  }
  return n_completions > 0;
}

gboolean
tutti_stream_accept (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *record)
{
  uint32_t *arrival = &pipe->arrivals[note->number % TUTTI_WINDOW];

  if (note->offset > TUTTI_RING_BYTES - note->length)
    return FALSE;
  if (note->number - pipe->n_delivered < TUTTI_WINDOW && *arrival == 0) {
    memcpy (pipe->in + note->offset, record, note->length);
    *arrival = note->offset + 1;
  }
  return TRUE;
}

/* Returns: FALSE if no rank would have written the record. */
static gboolean
deliver_record (TuttiVerbsPipe *pipe, size_t offset)
{
  if (offset % ALIGNMENT != 0 || offset >= TUTTI_RING_BYTES)
    return FALSE;

  const TuttiRecordHead *head = (const TuttiRecordHead *) (pipe->in + offset);
  const uint32_t flags = head->flags;
  const size_t room = TUTTI_RING_BYTES - offset - HEAD;
  TuttiFrame frame;

  if (!tutti_frame_parse (head, HEAD, &frame, NULL) || frame.length > room ||
      ((flags & TUTTI_RECORD_GRANTS) && sizeof (TuttiGrant) > room) ||
      ((flags & TUTTI_RECORD_PLACED) && frame.kind != TUTTI_FRAME_DATA))
    return FALSE;
  tutti_stream_acknowledge (pipe, head->n_delivered);
  pipe->owes_ack |= (flags & TUTTI_RECORD_WANTS_ACK) != 0;
  if (flags & TUTTI_RECORD_GRANTS)
    tutti_grant_take (pipe, &frame, (const TuttiGrant *) (head + 1));
  if (frame.kind == TUTTI_FRAME_DATA)
    tutti_grant_close_if_done (pipe, &frame);
  pipe->base.setup.events->deliver (pipe->base.setup.owner, &frame,
                                    flags & TUTTI_RECORD_PLACED ? NULL : head + 1);
  return TRUE;
}

static void
return_loan (TuttiVerbsPipe *pipe, TuttiRecord *record)
{
  if (record->loan != NULL)
    pipe->base.setup.events->returned (pipe->base.setup.owner);
  record->loan = NULL;
}

/* A record's memory is free once no resend and no NIC can need it. */
static void
release_records (TuttiVerbsPipe *pipe)
{
  for (; pipe->n_released != pipe->n_acknowledged; pipe->n_released++) {
    TuttiRecord *record = record_at (pipe, pipe->n_released);
    if (record->strand != NULL && record->strand->n_completed < record->last_read)
      return;
    pipe->released_end = record->end;
    return_loan (pipe, record);
  }
}

gboolean
tutti_stream_deliver (TuttiVerbsPipe *pipe)
{
  const uint32_t n_delivered = pipe->n_delivered, n_released = pipe->n_released;

  while (pipe->state != TUTTI_ENDED && !pipe->is_closing &&
         pipe->arrivals[pipe->n_delivered % TUTTI_WINDOW] != 0) {
    uint32_t *arrival = &pipe->arrivals[pipe->n_delivered % TUTTI_WINDOW];
    if (!deliver_record (pipe, *arrival - 1))
      tutti_verbs_reject (pipe);
    *arrival = 0;
    pipe->n_delivered++;
  }
  release_records (pipe);
  return pipe->n_delivered != n_delivered || pipe->n_released != n_released;
}

/* While both ends stay, only the peer's word shows that it has a record. A rank that leaves has
 * the word of the peer's NIC too, since the peer will keep whatever that has taken. */
static gboolean
may_be_lacking (const TuttiVerbsPipe *pipe, uint32_t number, const TuttiRecord *record)
{
  if (number - pipe->n_acknowledged >= TUTTI_WINDOW || record->strand == NULL)
    return FALSE;
  return pipe->is_closing ? record->strand->n_completed < record->last_write
                          : pipe->state < TUTTI_PARTING;
}

void
tutti_stream_salvage (TuttiVerbsPipe *pipe)
{
  for (uint32_t number = pipe->n_released; number != pipe->n_written; number++) {
    TuttiRecord *record = record_at (pipe, number);
    if (may_be_lacking (pipe, number, record))
      send_by_socket (pipe, number);
    record->strand = NULL;
  }
}

gboolean
tutti_stream_has_loans (const TuttiVerbsPipe *pipe)
{
  for (uint32_t number = pipe->n_released; number != pipe->n_written; number++)
    if (pipe->records[number % TUTTI_WINDOW].loan != NULL)
      return TRUE;
  return FALSE;
}

void
tutti_stream_return_loans (TuttiVerbsPipe *pipe)
{
  for (uint32_t number = pipe->n_released; number != pipe->n_written; number++)
    return_loan (pipe, record_at (pipe, number));
}
