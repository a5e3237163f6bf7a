/* HCCL's operators in which all blocks have one size. */
#include "exec/api/hccl/arguments.h"

static HcclResult
describe (TuttiOrder *order, const void *input, const void *output, uint64_t count,
          HcclDataType type)
{
  order->input = input;
  order->output = (void *) output;
  order->call.count = count;
  TUTTI_TRY (tutti_order_check_count (order, count));
  return tutti_order_set_type (order, type);
}

static HcclResult
set_root (TuttiOrder *order, uint32_t root)
{
  order->call.root = (int) root;
  return tutti_order_check_rank (order, "root", root);
}

static gboolean
buffers_overlap (const TuttiOrder *order)
{
  const size_t size = tutti_dtype_size (order->call.dtype);
  const uint64_t input_bytes = tutti_call_extent (&order->call, TUTTI_INPUT) * size;
  const uint64_t output_bytes = tutti_call_extent (&order->call, TUTTI_OUTPUT) * size;
  const uintptr_t input = (uintptr_t) order->input, output = (uintptr_t) order->output;

  return input_bytes > 0 && output_bytes > 0 && input < output + output_bytes &&
         output < input + input_bytes;
}

static HcclResult
place_apart (TuttiOrder *order)
{
  if (G_UNLIKELY (!order->call.in_place && buffers_overlap (order)))
    return tutti_reject (HCCL_E_PARA, "%s: sendBuf and recvBuf overlap", order->name);
  return tutti_order_place (order);
}

/* The call is in place if the @small buffer is this rank's block of the @large one. */
static HcclResult
place_blocks (TuttiOrder *order, const void *small, const void *large)
{
  TuttiCall *call = &order->call;
  const uint64_t offset = call->rank * call->count * tutti_dtype_size (call->dtype);

  call->in_place = (uintptr_t) small == (uintptr_t) large + offset;
  order->overlaps = !call->in_place && buffers_overlap (order);
  return tutti_order_place (order);
}

HcclResult
HcclAllReduce (void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
               HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLREDUCE, comm);

  if (count == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, count, dataType));
  TUTTI_TRY (tutti_order_set_reduction (&order, op));
  order.call.in_place = sendBuf == recvBuf;
  return place_apart (&order);
}

HcclResult
HcclReduce (void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
            uint32_t root, HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_REDUCE, comm);

  if (count == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, count, dataType));
  TUTTI_TRY (tutti_order_set_reduction (&order, op));
  TUTTI_TRY (set_root (&order, root));
  order.call.in_place = sendBuf == recvBuf;
  return place_apart (&order);
}

HcclResult
HcclBroadcast (void *buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
               aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_BROADCAST, comm);

  if (count == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (buf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, buf, buf, count, dataType));
  TUTTI_TRY (set_root (&order, root));
  order.call.in_place = TRUE;
  return tutti_order_place (&order);
}

HcclResult
HcclScatter (void *sendBuf, void *recvBuf, uint64_t recvCount, HcclDataType dataType, uint32_t root,
             HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_SCATTER, comm);

  if (recvCount == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, recvCount, dataType));
  TUTTI_TRY (set_root (&order, root));
  if (order.call.rank == order.call.root)
    TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  return place_blocks (&order, recvBuf, sendBuf);
}

HcclResult
HcclAllGather (void *sendBuf, void *recvBuf, uint64_t sendCount, HcclDataType dataType,
               HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLGATHER, comm);

  if (sendCount == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, sendCount, dataType));
  return place_blocks (&order, sendBuf, recvBuf);
}

HcclResult
HcclReduceScatter (void *sendBuf, void *recvBuf, uint64_t recvCount, HcclDataType dataType,
                   HcclReduceOp op, HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_REDUCESCATTER, comm);

  if (recvCount == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, recvCount, dataType));
  TUTTI_TRY (tutti_order_set_reduction (&order, op));
  return place_blocks (&order, recvBuf, sendBuf);
}

HcclResult
HcclAlltoAll (const void *sendBuf, uint64_t sendCount, HcclDataType sendType, const void *recvBuf,
              uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_ALLTOALL, comm);

  if (sendCount == 0 && recvCount == 0)
    return HCCL_SUCCESS;
  TUTTI_REQUIRE (sendBuf, HCCL_E_PTR);
  TUTTI_REQUIRE (recvBuf, HCCL_E_PTR);
  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  TUTTI_REJECT_IF (sendCount != recvCount || sendType != recvType, HCCL_E_PARA,
                   "the two counts and the two types must be equal");
  TUTTI_TRY (describe (&order, sendBuf, recvBuf, sendCount, sendType));
  return place_apart (&order);
}

HcclResult
HcclBarrier (HcclComm comm, aclrtStream stream)
{
  g_auto (TuttiOrder) order = tutti_order_of (__func__, TUTTI_BARRIER, comm);

  TUTTI_TRY (tutti_order_begin (&order, comm, stream));
  return tutti_order_place (&order);
}
