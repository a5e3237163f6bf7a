#include "exec/transport/verbs/queue-pair.h"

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
note_failure (TuttiQueuePair *qp, const char *action, int reason)
{
  if (reason != 0 && qp->fault == NULL)
    tutti_nic_fail (qp->nic, action, reason, &qp->fault);
}

/* A write with an immediate value uses up a receive, but none of its memory. */
static int
post_receives (TuttiQueuePair *qp, uint32_t count)
{
  struct ibv_recv_wr requests[TUTTI_QP_BATCH], *refused;
  int reason = 0;

  for (uint32_t n; count > 0 && reason == 0; count -= n) {
    n = MIN (count, TUTTI_QP_BATCH);
    for (uint32_t i = 0; i < n; i++)
      requests[i] =
          (struct ibv_recv_wr){ RECEIVE_ID, i + 1 < n ? &requests[i + 1] : NULL, NULL, 0 };
    reason = ibv_post_recv (qp->queues, requests, &refused);
  }
  return reason;
}

static gboolean
create_queues (TuttiQueuePair *qp)
{
  TuttiNic *nic = qp->nic;

  for (uint32_t wanted = nic->max_inline;; wanted /= 2) {
    struct ibv_qp_init_attr attributes = { .send_cq = qp->completions,
                                           .recv_cq = qp->completions,
                                           .cap = { .max_send_wr = qp->depth,
                                                    .max_recv_wr = qp->depth,
                                                    .max_send_sge = 1,
                                                    .max_recv_sge = 1,
                                                    .max_inline_data = wanted },
                                           .qp_type = IBV_QPT_RC };
    qp->queues = ibv_create_qp (nic->domain, &attributes);
    if (qp->queues != NULL) {
      nic->max_inline = wanted;
      qp->max_inline = attributes.cap.max_inline_data;
    }
    if (qp->queues != NULL || wanted == 0)
      return qp->queues != NULL;
  }
}

gboolean
tutti_qp_open (TuttiQueuePair *qp, void *rings, size_t bytes, void *context, GError **error)
{
  TuttiNic *nic = qp->nic;
  struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT,
                                    .pkey_index = nic->partition_index,
                                    .port_num = nic->number,
                                    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

  qp->depth = MIN (nic->port.depth, qp->peer_port.depth);
  if ((qp->rings = tutti_nic_register (nic, rings, bytes, error)) == NULL)
    return FALSE;
  qp->completions = ibv_create_cq (nic->context, 2 * (int) qp->depth, context, nic->channel, 0);
  if (qp->completions == NULL || !create_queues (qp))
    return tutti_nic_fail (nic, "make a queue pair", errno, error);
  qp->own = (TuttiQueuePairInfo){ qp->queues->qp_num, g_random_int_range (0, PACKET_NUMBERS),
                                  qp->rings->rkey };
  note_failure (
      qp, "start a queue pair",
      ibv_modify_qp (qp->queues, &attributes,
                     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  if (qp->fault == NULL)
    note_failure (qp, "post receives", post_receives (qp, qp->depth));
  return TRUE;
}

static int
given_or (int given, int default_value)
{
  return given != TUTTI_CARD_DEFAULT ? given : default_value;
}

/* InfiniBand goes by LID inside a subnet, and RoCE always by GID. */
static struct ibv_ah_attr
address_of_peer (const TuttiQueuePair *qp, const TuttiPath *path)
{
  const TuttiNic *nic = qp->nic;
  const union ibv_gid *gid = &qp->peer_port.gid;

  return (struct ibv_ah_attr){
    .dlid = qp->peer_port.lid,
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
tutti_qp_connect (TuttiQueuePair *qp, const TuttiQueuePairInfo *peer, const TuttiPath *path)
{
  struct ibv_qp_attr receiving = { .qp_state = IBV_QPS_RTR,
                                   .ah_attr = address_of_peer (qp, path),
                                   .path_mtu = MIN (qp->nic->port.mtu, qp->peer_port.mtu),
                                   .dest_qp_num = peer->queue_pair,
                                   .rq_psn = peer->first_packet,
                                   .max_dest_rd_atomic = 1,
                                   .min_rnr_timer = RNR_TIMER };
  struct ibv_qp_attr sending = { .qp_state = IBV_QPS_RTS,
                                 .sq_psn = qp->own.first_packet,
                                 .max_rd_atomic = 1,
                                 .retry_cnt = path->retry_count,
                                 .rnr_retry = RNR_RETRY_FOR_EVER,
                                 .timeout = path->timeout };
  int reason = ibv_modify_qp (qp->queues, &receiving,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

  if (reason == 0)
    reason = ibv_modify_qp (qp->queues, &sending,
                            IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
  qp->peer = *peer;
  note_failure (qp, "reach the peer's NIC", reason);
}

void
tutti_qp_stop (TuttiQueuePair *qp)
{
  if (qp->queues != NULL)
    ibv_modify_qp (qp->queues, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
  note_failure (qp, "go on", ECANCELED);
}

void
tutti_qp_close (TuttiQueuePair *qp)
{
  g_clear_pointer (&qp->queues, ibv_destroy_qp);
  g_clear_pointer (&qp->completions, ibv_destroy_cq);
  g_clear_pointer (&qp->rings, ibv_dereg_mr);
  g_clear_error (&qp->fault);
}

/* One place is kept for the write of tutti_qp_watch(). */
gboolean
tutti_qp_has_room (const TuttiQueuePair *qp, int n_requests)
{
  return qp->fault == NULL && qp->n_queued + n_requests < qp->n_completed + qp->depth;
}

uint64_t
tutti_qp_write (TuttiQueuePair *qp, TuttiRdmaAddress source, TuttiRdmaAddress target,
                uint32_t length, const uint32_t *immediate)
{
  const gboolean is_inline = length <= qp->max_inline;

  if (qp->n_unposted == TUTTI_QP_BATCH)
    tutti_qp_post (qp);

  const int index = qp->n_unposted++;
  qp->pieces[index] = (struct ibv_sge){ source.address, length, source.key };
  /* To some devices a piece of length 0 is one of 2 GiB. */
  qp->requests[index] = (struct ibv_send_wr){
    .wr_id = ++qp->n_queued,
    .sg_list = &qp->pieces[index],
    .num_sge = length > 0,
    .opcode = immediate != NULL ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
    .send_flags = is_inline && length > 0 ? IBV_SEND_INLINE : 0,
    .imm_data = immediate != NULL ? g_htonl (*immediate) : 0,
    .wr.rdma = { target.address, target.key },
  };
  if (index > 0)
    qp->requests[index - 1].next = &qp->requests[index];
  qp->must_signal |= !is_inline;
  return is_inline ? 0 : qp->n_queued;
}

void
tutti_qp_post (TuttiQueuePair *qp)
{
  struct ibv_send_wr *refused;

  if (qp->n_unposted == 0)
    return;
  if (qp->must_signal || qp->n_queued >= qp->n_signalled + SIGNAL_PERIOD) {
    qp->requests[qp->n_unposted - 1].send_flags |= IBV_SEND_SIGNALED;
    qp->n_signalled = qp->n_queued;
  }
  if (qp->fault == NULL)
    note_failure (qp, "post a write", ibv_post_send (qp->queues, qp->requests, &refused));
  qp->n_unposted = 0;
  qp->must_signal = FALSE;
}

/* A flush only follows the true error, which may be further on in the queue. */
static void
note_error (TuttiQueuePair *qp, const struct ibv_wc *completion)
{
  const gboolean is_flush = completion->status == IBV_WC_WR_FLUSH_ERR;

  if (qp->fault != NULL && (is_flush || qp->fault->code == TUTTI_ERROR_LOST))
    return;
  g_clear_error (&qp->fault);
  g_set_error (&qp->fault, TUTTI_ERROR, is_flush ? TUTTI_ERROR_SYSTEM : TUTTI_ERROR_LOST,
               "%s: completion status %d (%s), vendor error %#x", qp->nic->port.name,
               completion->status, ibv_wc_status_str (completion->status), completion->vendor_err);
}

int
tutti_qp_poll (TuttiQueuePair *qp, void (*on_receive) (void *data, uint32_t immediate), void *data)
{
  struct ibv_wc completions[TUTTI_QP_BATCH];
  const int n =
      qp->completions != NULL ? ibv_poll_cq (qp->completions, TUTTI_QP_BATCH, completions) : 0;
  uint32_t n_received = 0;

  for (int i = 0; i < n; i++) {
    const struct ibv_wc *completion = &completions[i];
    if (completion->status != IBV_WC_SUCCESS) {
      note_error (qp, completion);
    } else if (completion->wr_id != RECEIVE_ID) {
      qp->n_completed = completion->wr_id;
    } else {
      n_received++;
      on_receive (data, g_ntohl (completion->imm_data));
    }
  }
  if (n < 0)
    note_failure (qp, "poll for completions", EIO);
  if (n_received > 0 && qp->fault == NULL)
    note_failure (qp, "post receives", post_receives (qp, n_received));
  return MAX (n, 0);
}

void
tutti_qp_arm (TuttiQueuePair *qp)
{
  if (!qp->is_armed)
    note_failure (qp, "ask for an event", ibv_req_notify_cq (qp->completions, 0));
  qp->is_armed = TRUE;
}

void
tutti_qp_probe (TuttiQueuePair *qp)
{
  tutti_qp_write (qp, (TuttiRdmaAddress){ 0, 0 }, (TuttiRdmaAddress){ 0, qp->peer.ring_key }, 0,
                  NULL);
  qp->must_signal = TRUE;
  tutti_qp_post (qp);
}

gboolean
tutti_qp_watch (TuttiQueuePair *qp, double now, double patience)
{
  const gboolean awaits = qp->n_completed < qp->n_queued;

  if (qp->n_signalled < qp->n_queued)
    tutti_qp_probe (qp);
  if (!awaits)
    qp->still_since = 0;
  else if (qp->still_since == 0 || qp->n_completed != qp->n_completed_then)
    qp->still_since = now;
  else if (now > qp->still_since + patience && qp->fault == NULL)
    g_set_error (&qp->fault, TUTTI_ERROR, TUTTI_ERROR_LOST,
                 "%s: no completion status within %.3g s, and the port is %s", qp->nic->port.name,
                 patience, qp->nic->port.is_up ? "up" : "down");
  qp->n_completed_then = qp->n_completed;
  return awaits;
}
