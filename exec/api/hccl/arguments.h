/* Checks the arguments of HCCL's operators, in HCCL's order and with its codes, and turns them into
 * an order. They are inline because every call passes them. */
#pragma once

#include "exec/api/hccl/private.h"

#define TUTTI_MAX_HCCL_COUNT 0x7FFFFFFFFU

static inline TuttiOrder
tutti_order_of (const char *name, TuttiOperator op, HcclComm comm)
{
  TuttiOrder order;

  /* Clearing it whole would take a string instruction, which is slow to start. */
  order.name = name;
  order.comm = tutti_handle_check (comm, &tutti_communicator_kind);
  order.stream = NULL;
  order.call = (TuttiCall){ .op = op };
  order.input = order.output = NULL;
  order.float8 = TUTTI_NO_FLOAT8;
  order.n_skipped = 0;
  order.is_placed = order.is_internal = order.overlaps = FALSE;
  return order;
}

/* Collectives declare their order with g_auto, so that every way out of them passes here. */
static inline void
tutti_order_count_if_skipped (TuttiOrder *order)
{
  if (G_UNLIKELY (!order->is_placed) && order->comm != NULL)
    order->comm->n_skipped++;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiOrder, tutti_order_count_if_skipped)

/* A call that meets a suspended communicator is meant to be made again, and so does not count. */
static inline HcclResult
tutti_order_place (TuttiOrder *order)
{
  TUTTI_TRY (tutti_hccl_check_memory (order->name, order->input, order->output));
  order->n_skipped = order->comm->n_skipped;

  const HcclResult result = TUTTI_RESULT (tutti_group_order, order);
  order->is_placed = result == HCCL_SUCCESS || result == HCCL_E_SUSPENDING;
  return result;
}

static inline HcclResult
tutti_order_begin (TuttiOrder *order, HcclComm comm, aclrtStream stream)
{
  const char *name = order->name;

  TUTTI_TRY (tutti_hccl_comm (name, comm, &order->comm));
  if (G_UNLIKELY (stream == NULL))
    return tutti_reject (HCCL_E_PTR, "%s: stream is NULL", name);
  order->stream = tutti_handle_check (stream, &tutti_stream_kind);
  if (G_UNLIKELY (order->stream == NULL || order->stream->device != order->comm->device))
    return tutti_reject (HCCL_E_PARA, "%s: stream is no stream of the communicator's device", name);
  order->call.rank = order->comm->rank;
  order->call.n_ranks = order->comm->size;
  return HCCL_SUCCESS;
}

static inline HcclResult
tutti_order_check_count (const TuttiOrder *order, uint64_t count)
{
  if (G_UNLIKELY (count > TUTTI_MAX_HCCL_COUNT))
    return tutti_reject (HCCL_E_PARA, "%s: the count %" G_GUINT64_FORMAT " is more than 2^35 - 1",
                         order->name, count);
  return HCCL_SUCCESS;
}

static inline HcclResult
tutti_order_check_rank (const TuttiOrder *order, const char *role, uint32_t rank)
{
  if (G_UNLIKELY (rank >= (uint32_t) order->call.n_ranks))
    return tutti_reject (HCCL_E_PARA, "%s: the %s %u is not among the ranks 0 to %d", order->name,
                         role, rank, order->call.n_ranks - 1);
  return HCCL_SUCCESS;
}

/* The 8-bit floating types can only be moved, so they travel as bytes. */
static inline HcclResult
tutti_order_set_type (TuttiOrder *order, HcclDataType type)
{
  static const int8_t dtypes[] = {
    TUTTI_INT8,   TUTTI_INT16, TUTTI_INT32,  TUTTI_FP16,   TUTTI_FP32,  TUTTI_INT64,
    TUTTI_UINT64, TUTTI_UINT8, TUTTI_UINT16, TUTTI_UINT32, TUTTI_FP64,  TUTTI_BF16,
    -1,           -1,          TUTTI_UINT8,  TUTTI_UINT8,  TUTTI_UINT8, TUTTI_UINT8,
  };

  if (G_UNLIKELY ((unsigned) type >= G_N_ELEMENTS (dtypes) || dtypes[type] < 0))
    return tutti_reject (HCCL_E_NOT_SUPPORT, "%s: the data type %d is not supported", order->name,
                         type);
  order->call.dtype = (TuttiDtype) dtypes[type];
  order->float8 =
      type >= HCCL_DATA_TYPE_HIF8 ? TUTTI_HIF8 + (type - HCCL_DATA_TYPE_HIF8) : TUTTI_NO_FLOAT8;
  return HCCL_SUCCESS;
}

static inline gboolean
tutti_hccl_reduces (const TuttiCall *call)
{
  switch (call->dtype) {
  case TUTTI_UINT8:
  case TUTTI_UINT16:
  case TUTTI_UINT32:
    return FALSE;
  case TUTTI_INT16:
  case TUTTI_BF16:
    return call->redop != TUTTI_PROD;
  case TUTTI_UINT64:
  case TUTTI_FP64:
    return call->op != TUTTI_REDUCESCATTERV;
  default:
    return TRUE;
  }
}

/* After the type and the buffers. */
static inline HcclResult
tutti_order_set_reduction (TuttiOrder *order, HcclReduceOp op)
{
  static const TuttiRedop redops[] = { TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN };
  TuttiCall *call = &order->call;

  if (G_UNLIKELY ((unsigned) op >= G_N_ELEMENTS (redops)))
    return tutti_reject (HCCL_E_NOT_SUPPORT, "%s: %d is no reduction", order->name, op);
  call->redop = redops[op];
  if (G_UNLIKELY (!tutti_hccl_reduces (call)))
    return tutti_reject (HCCL_E_NOT_SUPPORT, "%s: HCCL has no %s of this data type", order->name,
                         tutti_redop_names[call->redop]);
  if (G_UNLIKELY (((uintptr_t) order->input | (uintptr_t) order->output) &
                  (tutti_dtype_size (call->dtype) - 1)))
    return tutti_reject (HCCL_E_PARA, "%s: a buffer is not aligned to its elements", order->name);
  return HCCL_SUCCESS;
}
