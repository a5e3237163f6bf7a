/* HCCL's operators that list their blocks: the V forms, and sends and receives. */
#include "exec/api/hccl/arguments.h"

#define STACK_RANKS 64

/* Room for a block a rank on each side, which small communicators find on the stack. */
typedef struct {
  TuttiBlock *allocated;
  TuttiBlock few[2 * STACK_RANKS];
} Room;

static void
room_clear (Room *room)
{
  g_free (room->allocated);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Room, room_clear)

/* One side of a call. Counts lie @stride apart, and without displacements the blocks are packed. */
typedef struct {
  const void *counts, *displacements;
  size_t stride;
} Side;

static uint64_t
number_at (const void *numbers, size_t index)
{
  uint64_t number;

  memcpy (&number, (const char *) numbers + index * sizeof number, sizeof number);
  return number;
}

/* Lists the blocks of the order's @buffer, and gives the sum of their counts. */
static HcclResult
list_blocks (TuttiOrder *order, Room *room, TuttiBuffer buffer, Side side, uint64_t *total)
{
  TuttiCall *call = &order->call;

  if (call->n_ranks > STACK_RANKS && room->allocated == NULL)
    room->allocated = g_new (TuttiBlock, 2 * (size_t) call->n_ranks);
  TuttiBlock *blocks = (room->allocated != NULL ? room->allocated : room->few) +
                       (buffer == TUTTI_OUTPUT ? call->n_ranks : 0);
  *total = 0;
  for (int peer = 0; peer < call->n_ranks; peer++) {
    const uint64_t count = number_at (side.counts, peer * side.stride);
    TUTTI_TRY (tutti_order_check_count (order, count));
    blocks[peer] = (TuttiBlock){
      peer, side.displacements != NULL ? number_at (side.displacements, peer) : *total, count
    };
    *total += count;
  }
  *(buffer == TUTTI_INPUT ? &call->sends : &call->recvs) = blocks;
  *(buffer == TUTTI_INPUT ? &call->n_sends : &call->n_recvs) = call->n_ranks;
  return HCCL_SUCCESS;
}

static HcclResult
set_buffers (TuttiOrder *order, const void *input, uint64_t n_sent, const void *output,
             uint64_t n_received, HcclDataType type)
{
  order->input = input;
  order->output = (void *) output;
  if ((input == NULL && n_sent > 0) || (output == NULL && n_received > 0))
    return tutti_reject (HCCL_E_PTR, "%s: %s is NULL", order->name,
                         input == NULL && n_sent > 0 ? "sendBuf" : "recvBuf");
  if (input == output && input != NULL && order->call.op != TUTTI_SENDRECV)
    return tutti_reject (HCCL_E_PARA, "%s: sendBuf and recvBuf must differ", order->name);
  return tutti_order_set_type (order, type);
}

static HcclResult
check_own_count (const TuttiOrder *order, const TuttiBlock *blocks, uint64_t count)
{
  if (blocks[order->call.rank].count == count)
    return HCCL_SUCCESS;
  return tutti_reject (HCCL_E_PARA, "%s: the count of rank %d differs from its entry in the array",
                       order->name, order->call.rank);
}

HcclResult
HcclAllGatherV (void *sendBuf, uint64_t sendCount, void *recvBuf, const void *recvCounts,
                const void *recvDispls, HcclDataType dataType, HcclComm comm, aclrtStream stream)
{
  g_auto (Room) room = { 0 };
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLGATHERV, comm);
  uint64_t total;

  TUTTI_REQUIRE (recvCounts, HCCL_E_PTR);
  TUTTI_REQUIRE (recvDispls, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (
      list_blocks (&order, &room, TUTTI_OUTPUT, (Side){ recvCounts, recvDispls, 1 }, &total));
  if (total == 0 && sendCount == 0)
    return HCCL_SUCCESS;
  TUTTI_TRY (set_buffers (&order, sendBuf, sendCount, recvBuf, total, dataType));
  TUTTI_TRY (check_own_count (&order, order.call.recvs, sendCount));
  return tutti_order_place (&order);
}

HcclResult
HcclReduceScatterV (void *sendBuf, const void *sendCounts, const void *sendDispls, void *recvBuf,
                    uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                    aclrtStream stream)
{
  g_auto (Room) room = { 0 };
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_REDUCESCATTERV, comm);
  uint64_t total;

  TUTTI_REQUIRE (sendCounts, HCCL_E_PTR);
  TUTTI_REQUIRE (sendDispls, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (list_blocks (&order, &room, TUTTI_INPUT, (Side){ sendCounts, sendDispls, 1 }, &total));
  if (total == 0 && recvCount == 0)
    return HCCL_SUCCESS;
  TUTTI_TRY (set_buffers (&order, sendBuf, total, recvBuf, recvCount, dataType));
  TUTTI_TRY (tutti_order_set_reduction (&order, op));
  TUTTI_TRY (check_own_count (&order, order.call.sends, recvCount));
  return tutti_order_place (&order);
}

/* An offset that is past the limit stays so, and does not wrap round. */
static void
count_in_bytes (TuttiBlock *blocks, int n_blocks, TuttiDtype dtype)
{
  for (int i = 0; i < n_blocks; i++) {
    blocks[i].offset = MIN (blocks[i].offset, TUTTI_MAX_BYTES + 1) * tutti_dtype_size (dtype);
    blocks[i].count *= tutti_dtype_size (dtype);
  }
}

static HcclResult
exchange (TuttiOrder *order, Room *room, const void *input, Side sends, HcclDataType send_type,
          const void *output, Side recvs, HcclDataType recv_type)
{
  uint64_t n_sent, n_received;

  TUTTI_TRY (list_blocks (order, room, TUTTI_INPUT, sends, &n_sent));
  TUTTI_TRY (list_blocks (order, room, TUTTI_OUTPUT, recvs, &n_received));
  TUTTI_TRY (tutti_order_set_type (order, recv_type));

  TuttiCall *call = &order->call;
  const TuttiDtype recv_dtype = call->dtype;
  TUTTI_TRY (set_buffers (order, input, n_sent, output, n_received, send_type));
  if (send_type != recv_type) {
    count_in_bytes ((TuttiBlock *) call->sends, call->n_sends, call->dtype);
    count_in_bytes ((TuttiBlock *) call->recvs, call->n_recvs, recv_dtype);
    call->dtype = TUTTI_UINT8;
    order->float8 = TUTTI_NO_FLOAT8;
  }
  return tutti_order_place (order);
}

HcclResult
HcclAlltoAllV (const void *sendBuf, const void *sendCounts, const void *sdispls,
               HcclDataType sendType, const void *recvBuf, const void *recvCounts,
               const void *rdispls, HcclDataType recvType, HcclComm comm, aclrtStream stream)
{
  g_auto (Room) room = { 0 };
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLTOALLV, comm);

  TUTTI_REQUIRE (sendCounts, HCCL_E_PTR);
  TUTTI_REQUIRE (sdispls, HCCL_E_PTR);
  TUTTI_REQUIRE (recvCounts, HCCL_E_PTR);
  TUTTI_REQUIRE (rdispls, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  return exchange (&order, &room, sendBuf, (Side){ sendCounts, sdispls, 1 }, sendType, recvBuf,
                   (Side){ recvCounts, rdispls, 1 }, recvType);
}

HcclResult
HcclAlltoAllVC (const void *sendBuf, const void *sendCountMatrix, HcclDataType sendType,
                const void *recvBuf, HcclDataType recvType, HcclComm comm, aclrtStream stream)
{
  g_auto (Room) room = { 0 };
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLTOALLVC, comm);

  TUTTI_REQUIRE (sendCountMatrix, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));

  const size_t n_ranks = order.call.n_ranks, offset = order.call.rank * sizeof (uint64_t);
  const Side row = { (const char *) sendCountMatrix + offset * n_ranks, NULL, 1 };
  const Side column = { (const char *) sendCountMatrix + offset, NULL, n_ranks };
  return exchange (&order, &room, sendBuf, row, sendType, recvBuf, column, recvType);
}

/* Completes an order that has begun. It borrows @block. */
static HcclResult
describe_message (TuttiOrder *order, const HcclSendRecvItem *item, TuttiBlock *block)
{
  const gboolean sends = item->sendRecvType == HCCL_SEND;

  if (!sends && item->sendRecvType != HCCL_RECV)
    return tutti_reject (HCCL_E_PARA, "%s: an item neither sends nor receives", order->name);
  *block = (TuttiBlock){ (int) item->remoteRank, 0, item->count };
  order->call.sends = order->call.recvs = block;
  order->call.n_sends = sends;
  order->call.n_recvs = !sends;
  TUTTI_TRY (tutti_order_check_count (order, item->count));
  TUTTI_TRY (set_buffers (order, sends ? item->buf : NULL, sends ? item->count : 0,
                          sends ? NULL : item->buf, sends ? 0 : item->count, item->dataType));
  TUTTI_TRY (tutti_hccl_check_memory (order->name, order->input, order->output));
  return tutti_order_check_rank (order, "peer", item->remoteRank);
}

static HcclResult
post_message (const char *name, HcclSendRecvItem item, HcclComm comm, aclrtStream stream)
{
  TuttiOrder order = tutti_order_of (name, TUTTI_SENDRECV, comm);
  TuttiBlock block;

  if (item.count == 0)
    return HCCL_SUCCESS;
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe_message (&order, &item, &block));
  if (block.peer == order.call.rank && !tutti_group_is_open ())
    return tutti_reject (HCCL_E_NOT_SUPPORT,
                         "%s: a rank may name itself only in a group or a batch", name);
  return TUTTI_RESULT (tutti_group_order, &order);
}

HcclResult
HcclSend (void *sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm,
          aclrtStream stream)
{
  return post_message (
      __func__, (HcclSendRecvItem){ HCCL_SEND, sendBuf, count, dataType, destRank }, comm, stream);
}

HcclResult
HcclRecv (void *recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
          aclrtStream stream)
{
  return post_message (__func__, (HcclSendRecvItem){ HCCL_RECV, recvBuf, count, dataType, srcRank },
                       comm, stream);
}

/* A batch is a group of its items, which are all checked before any is recorded. */
HcclResult
HcclBatchSendRecv (HcclSendRecvItem *sendRecvInfo, uint32_t itemNum, HcclComm comm,
                   aclrtStream stream)
{
  TuttiOrder order = tutti_order_of (__func__, TUTTI_SENDRECV, comm);
  TuttiBlock block;

  if (itemNum == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendRecvInfo, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  for (uint32_t i = 0; i < itemNum; i++)
    TUTTI_TRY (describe_message (&order, &sendRecvInfo[i], &block));
  HcclGroupStart ();
  for (uint32_t i = 0; i < itemNum; i++)
    if (describe_message (&order, &sendRecvInfo[i], &block) == HCCL_SUCCESS && block.count > 0)
      TUTTI_RESULT (tutti_group_order, &order);
  return HcclGroupEnd ();
}
