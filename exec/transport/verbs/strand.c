#include "exec/transport/verbs/strand.h"

#include "base/core/error.h"

#include <errno.h>

/* A run of inline writes asks for a completion only this often, to free its queue. */
#define SIGNAL_PERIOD 16

/* The window leaves the peer a receive for everything. Should it fall behind in posting them all
 * the same, a write is tried again every 0.64 ms, without end. */
#define RNR_TIMER 12
#define RNR_RETRY_FOR_EVER 7

#define HOP_LIMIT 255
#define PACKET_NUMBERS (1 << 24)

/* A failed completion has no valid opcode, so requests are told apart by their id. */
#define RECEIVE_ID 0

static void
note_failure (TuttiStrand *strand, const char *action, int reason)
{
  if (reason != 0 && strand->fault == NULL)
    tutti_nic_fail (strand->nic, action, reason, &strand->fault);
}

/* A write with an immediate value uses up a receive, but none of its memory. */
static int
post_receives (TuttiStrand *strand, uint32_t count)
{
  struct ibv_recv_wr requests[TUTTI_STRAND_BATCH], *refused;
  int reason = 0;

  for (uint32_t n; count > 0 && reason == 0; count -= n) {
    n = MIN (count, TUTTI_STRAND_BATCH);
    for (uint32_t i = 0; i < n; i++)
      requests[i] =
          (struct ibv_recv_wr){ RECEIVE_ID, i + 1 < n ? &requests[i + 1] : NULL, NULL, 0 };
    reason = ibv_post_recv (strand->queues, requests, &refused);
  }
  return reason;
}

static gboolean
create_queues (TuttiStrand *strand)
{
  TuttiNic *nic = strand->nic;

  for (uint32_t wanted = nic->max_inline;; wanted /= 2) {
    struct ibv_qp_init_attr attributes = { .send_cq = strand->completions,
                                           .recv_cq = strand->completions,
                                           .cap = { .max_send_wr = strand->depth,
                                                    .max_recv_wr = strand->depth,
                                                    .max_send_sge = 1,
                                                    .max_recv_sge = 1,
                                                    .max_inline_data = wanted },
                                           .qp_type = IBV_QPT_RC };
    strand->queues = ibv_create_qp (nic->domain, &attributes);
    if (strand->queues != NULL) {
      nic->max_inline = wanted;
      strand->max_inline = attributes.cap.max_inline_data;
    }
    if (strand->queues != NULL || wanted == 0)
      return strand->queues != NULL;
  }
}

gboolean
tutti_strand_open (TuttiStrand *strand, void *rings, size_t bytes, void *context, GError **error)
{
  TuttiNic *nic = strand->nic;
  struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT,
                                    .pkey_index = nic->partition_index,
                                    .port_num = nic->number,
                                    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

  strand->depth = MIN (nic->port.depth, strand->peer_port.depth);
  if ((strand->rings = tutti_nic_register (nic, rings, bytes, error)) == NULL)
    return FALSE;
  strand->completions =
      ibv_create_cq (nic->context, 2 * (int) strand->depth, context, nic->channel, 0);
  if (strand->completions == NULL || !create_queues (strand))
    return tutti_nic_fail (nic, "make a queue pair", errno, error);
  strand->own = (TuttiStrandCard){ strand->queues->qp_num, g_random_int_range (0, PACKET_NUMBERS),
                                   strand->rings->rkey };
  note_failure (
      strand, "start a queue pair",
      ibv_modify_qp (strand->queues, &attributes,
                     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  if (strand->fault == NULL)
    note_failure (strand, "post receives", post_receives (strand, strand->depth));
  return TRUE;
}

static int
given_or (int given, int default_value)
{
  return given != TUTTI_CARD_DEFAULT ? given : default_value;
}

/* InfiniBand goes by LID inside a subnet, and RoCE always by GID. */
static struct ibv_ah_attr
address_of_peer (const TuttiStrand *strand, const TuttiPath *path)
{
  const TuttiNic *nic = strand->nic;
  const union ibv_gid *gid = &strand->peer_port.gid;

  return (struct ibv_ah_attr){
    .dlid = strand->peer_port.lid,
    .sl = given_or (path->service_level, nic->default_class.service_level),
    .port_num = nic->number,
    .is_global = nic->needs_gid || gid->global.subnet_prefix != nic->port.gid.global.subnet_prefix,
    .grh = { .dgid = *gid,
             .sgid_index = nic->gid_index,
             .hop_limit = HOP_LIMIT,
             .traffic_class = given_or (path->traffic_class, nic->default_class.traffic_class) },
  };
}

void
tutti_strand_connect (TuttiStrand *strand, const TuttiStrandCard *peer, const TuttiPath *path)
{
  struct ibv_qp_attr receiving = { .qp_state = IBV_QPS_RTR,
                                   .ah_attr = address_of_peer (strand, path),
                                   .path_mtu = MIN (strand->nic->port.mtu, strand->peer_port.mtu),
                                   .dest_qp_num = peer->queue_pair,
                                   .rq_psn = peer->first_packet,
                                   .max_dest_rd_atomic = 1,
                                   .min_rnr_timer = RNR_TIMER };
  struct ibv_qp_attr sending = { .qp_state = IBV_QPS_RTS,
                                 .sq_psn = strand->own.first_packet,
                                 .max_rd_atomic = 1,
                                 .retry_cnt = path->retry_count,
                                 .rnr_retry = RNR_RETRY_FOR_EVER,
                                 .timeout = path->timeout };
  int reason = ibv_modify_qp (strand->queues, &receiving,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

  if (reason == 0)
    reason = ibv_modify_qp (strand->queues, &sending,
                            IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
  strand->peer = *peer;
  note_failure (strand, "reach the peer's NIC", reason);
}

void
tutti_strand_stop (TuttiStrand *strand)
{
  if (strand->queues != NULL)
    ibv_modify_qp (strand->queues, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
  note_failure (strand, "go on", ECANCELED);
}

void
tutti_strand_close (TuttiStrand *strand)
{
  g_clear_pointer (&strand->queues, ibv_destroy_qp);
  g_clear_pointer (&strand->completions, ibv_destroy_cq);
  g_clear_pointer (&strand->rings, ibv_dereg_mr);
  g_clear_error (&strand->fault);
}

/* One place is kept for the write of tutti_strand_watch(). */
gboolean
tutti_strand_has_room (const TuttiStrand *strand, int n_requests)
{
  return strand->fault == NULL &&
         strand->n_queued + n_requests < strand->n_completed + strand->depth;
}

uint64_t
tutti_strand_write (TuttiStrand *strand, TuttiPlace source, TuttiPlace target, uint32_t length,
                    const uint32_t *immediate)
{
  const gboolean is_inline = length <= strand->max_inline;

  if (strand->n_unposted == TUTTI_STRAND_BATCH)
    tutti_strand_post (strand);

  const int index = strand->n_unposted++;
  strand->pieces[index] = (struct ibv_sge){ source.address, length, source.key };
  /* To some devices a piece of length 0 is one of 2 GiB. */
  strand->requests[index] = (struct ibv_send_wr){
    .wr_id = ++strand->n_queued,
    .sg_list = &strand->pieces[index],
    .num_sge = length > 0,
    .opcode = immediate != NULL ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
    .send_flags = is_inline && length > 0 ? IBV_SEND_INLINE : 0,
    .imm_data = immediate != NULL ? g_htonl (*immediate) : 0,
    .wr.rdma = { target.address, target.key },
  };
  if (index > 0)
    strand->requests[index - 1].next = &strand->requests[index];
  strand->must_signal |= !is_inline;
  return is_inline ? 0 : strand->n_queued;
}

void
tutti_strand_post (TuttiStrand *strand)
{
  struct ibv_send_wr *refused;

  if (strand->n_unposted == 0)
    return;
  if (strand->must_signal || strand->n_queued >= strand->n_signalled + SIGNAL_PERIOD) {
    strand->requests[strand->n_unposted - 1].send_flags |= IBV_SEND_SIGNALED;
    strand->n_signalled = strand->n_queued;
  }
  if (strand->fault == NULL)
    note_failure (strand, "post a write",
                  ibv_post_send (strand->queues, strand->requests, &refused));
  strand->n_unposted = 0;
  strand->must_signal = FALSE;
}

/* A flush only follows the true error, which may be further on in the queue. */
static void
note_error (TuttiStrand *strand, const struct ibv_wc *completion)
{
  const gboolean is_flush = completion->status == IBV_WC_WR_FLUSH_ERR;

  if (strand->fault != NULL && (is_flush || strand->fault->code == TUTTI_ERROR_LOST))
    return;
  g_clear_error (&strand->fault);
  g_set_error (&strand->fault, TUTTI_ERROR, is_flush ? TUTTI_ERROR_SYSTEM : TUTTI_ERROR_LOST,
               "%s: completion status %d (%s), vendor error %#x", strand->nic->port.name,
               completion->status, ibv_wc_status_str (completion->status), completion->vendor_err);
}

int
tutti_strand_poll (TuttiStrand *strand, void (*hear) (void *data, uint32_t immediate), void *data)
{
  struct ibv_wc completions[TUTTI_STRAND_BATCH];
  const int n = strand->completions != NULL
                    ? ibv_poll_cq (strand->completions, TUTTI_STRAND_BATCH, completions)
                    : 0;
  uint32_t n_received = 0;

  for (int i = 0; i < n; i++) {
    const struct ibv_wc *completion = &completions[i];
    if (completion->status != IBV_WC_SUCCESS) {
      note_error (strand, completion);
    } else if (completion->wr_id != RECEIVE_ID) {
      strand->n_completed = completion->wr_id;
    } else {
      n_received++;
      hear (data, g_ntohl (completion->imm_data));
    }
  }
  if (n < 0)
    note_failure (strand, "poll for completions", EIO);
  if (n_received > 0 && strand->fault == NULL)
    note_failure (strand, "post receives", post_receives (strand, n_received));
  return MAX (n, 0);
}

void
tutti_strand_arm (TuttiStrand *strand)
{
  if (!strand->is_armed)
    note_failure (strand, "ask for an event", ibv_req_notify_cq (strand->completions, 0));
  strand->is_armed = TRUE;
}

void
tutti_strand_probe (TuttiStrand *strand)
{
  tutti_strand_write (strand, (TuttiPlace){ 0, 0 }, (TuttiPlace){ 0, strand->peer.ring_key }, 0,
                      NULL);
  strand->must_signal = TRUE;
  tutti_strand_post (strand);
}

gboolean
tutti_strand_watch (TuttiStrand *strand, double now, double patience)
{
  const gboolean awaits = strand->n_completed < strand->n_queued;

  if (strand->n_signalled < strand->n_queued)
    tutti_strand_probe (strand);
  if (!awaits)
    strand->still_since = 0;
  else if (strand->still_since == 0 || strand->n_completed != strand->n_completed_then)
    strand->still_since = now;
  else if (now > strand->still_since + patience && strand->fault == NULL)
    g_set_error (&strand->fault, TUTTI_ERROR, TUTTI_ERROR_LOST,
                 "%s: no completion status within %.3g s, and the port is %s",
                 strand->nic->port.name, patience, strand->nic->port.is_up ? "up" : "down");
  strand->n_completed_then = strand->n_completed;
  return awaits;
}
