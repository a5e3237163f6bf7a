/* Rank r's input is mostly 1000 r + i, so that every result is a series with a closed form. */
#include "scenario.h"

#define SUM HCCL_REDUCE_SUM
#define ON rank->comm, rank->stream

static void
release (int32_t *input, int32_t *output, uint64_t output_count)
{
  EXPECT (output[output_count], POISON);
  OK (aclrtFree (input));
  OK (aclrtFree (output));
}

static void
check_vectors (const Rank *rank, uint64_t count)
{
  const int32_t r = (int32_t) rank->rank, n = (int32_t) rank->size, last = n - 1;
  int32_t *input = series (count, 1000 * r, 1), *output = series (count, POISON, 0);

  OK (HcclReduce (input, output, count, I32, HCCL_REDUCE_MAX, last, ON));
  finish (rank);
  expect_series (output, count, r == last ? 1000 * last : POISON, r == last);
  OK (HcclBroadcast (output, count, I32, last, ON));
  finish (rank);
  expect_series (output, count, 1000 * last, 1);
  OK (HcclAllReduce (input, output, count, I32, HCCL_REDUCE_MIN, ON));
  OK (HcclAllReduce (input, input, count, I32, SUM, ON));
  finish (rank);
  expect_series (output, count, 0, 1);
  expect_series (input, count, 500 * n * last, n);
  release (input, output, count);
}

/* The small buffer starts at element @at of the large one, or is apart if that is negative. */
static void
check_blocks (const Rank *rank, uint64_t count, int64_t at)
{
  const int32_t r = (int32_t) rank->rank, n = (int32_t) rank->size, own = r * (int32_t) count;
  int32_t *large = series (n * count, 1000 * r, 1), *apart = series (count, POISON, 0);
  int32_t *small = at >= 0 ? large + at : apart;

  OK (HcclReduceScatter (large, small, count, I32, SUM, ON));
  finish (rank);
  expect_series (small, count, 500 * n * (n - 1) + n * own, n);
  OK (HcclAllGather (small, large, count, I32, ON));
  finish (rank);
  expect_series (large, n * count, 500 * n * (n - 1), n);
  if (r != 0)
    memset (small, 0, count * sizeof *small);
  OK (HcclScatter (r == 0 ? large : NULL, small, count, I32, 0, ON));
  finish (rank);
  expect_series (small, count, 500 * n * (n - 1) + n * own, n);
  release (apart, large, n * count);
}

static void
check_all_to_all (const Rank *rank, uint64_t count)
{
  int32_t *input = series (rank->size * count, 1000 * (int32_t) rank->rank, 1);
  int32_t *output = series (rank->size * count, POISON, 0);

  OK (HcclAlltoAll (input, count, I32, output, count, I32, ON));
  finish (rank);
  for (uint64_t peer = 0; peer < rank->size; peer++)
    expect_series (output + peer * count, count, (int32_t) (1000 * peer + rank->rank * count), 1);
  release (input, output, rank->size * count);
}

static void
collectives (const Rank *rank)
{
  static const uint64_t counts[] = { 1, 7, 70001 };

  for (size_t i = 0; i < LENGTH (counts); i++) {
    check_vectors (rank, counts[i]);
    check_blocks (rank, counts[i], -1);
    check_blocks (rank, counts[i], (int64_t) (rank->rank * counts[i]));
    check_blocks (rank, counts[i], 0);
    check_all_to_all (rank, counts[i]);
  }
}

/* Rank i has i elements, and the blocks lie backwards, 10 apart. */
static void
uneven_blocks (const Rank *rank)
{
  const int32_t r = (int32_t) rank->rank, n = (int32_t) rank->size;
  int32_t *input = series (80, 1000 * r, 1), *output = series (80, POISON, 0);
  uint64_t counts[8], displs[8];

  for (int32_t i = 0; i < n; i++) {
    counts[i] = i;
    displs[i] = 10 * (uint64_t) (n - 1 - i);
  }
  OK (HcclAllGatherV (r > 0 ? input : NULL, r, output, counts, displs, I32, ON));
  finish (rank);
  for (int32_t i = 0; i < n; i++) {
    expect_series (output + displs[i], i, 1000 * i, 1);
    EXPECT (output[displs[i] + i], POISON);
  }
  OK (HcclReduceScatterV (input, counts, displs, r > 0 ? output : NULL, r, I32, SUM, ON));
  finish (rank);
  expect_series (output, r, 500 * n * (n - 1) + n * (int32_t) displs[r], n);
  release (input, output, 80);
}

/* Rank i sends (i + 2 j) mod 3 elements to rank j. The arrays may change once the call is made. */
static void
uneven_exchanges (const Rank *rank)
{
  const uint64_t r = rank->rank, n = rank->size;
  int32_t *input = series (80, 1000 * (int32_t) r, 1), *output = series (160, POISON, 0);
  uint64_t matrix[64], sent[8], received[8], displs[8];

  for (uint64_t i = 0; i < n * n; i++)
    matrix[i] = (i / n + 2 * (i % n)) % 3;
  for (uint64_t i = 0; i < n; i++) {
    sent[i] = matrix[r * n + i];
    received[i] = matrix[i * n + r];
    displs[i] = 10 * (n - 1 - i);
  }
  OK (HcclAlltoAllVC (input, matrix, I32, output + 80, I32, ON));
  OK (HcclAlltoAllV (input, sent, displs, I32, output, received, displs, I32, ON));
  memset (sent, 0xff, sizeof sent);
  finish (rank);
  for (uint64_t i = 0, packed = 80; i < n; packed += received[i++]) {
    uint64_t before = 0;
    for (uint64_t j = 0; j < r; j++)
      before += matrix[i * n + j];
    expect_series (output + packed, received[i], (int32_t) (1000 * i + before), 1);
    expect_series (output + displs[i], received[i], (int32_t) (1000 * i + displs[r]), 1);
    EXPECT (output[displs[i] + received[i]], POISON);
  }
  release (input, output, 160);
}

/* Two 32-bit elements for each peer arrive as four of 16 bits, or as two of another type. */
static void
mixed_types (const Rank *rank)
{
  const uint64_t r = rank->rank, n = rank->size;
  int32_t *input = series (16, 1000 * (int32_t) r, 1), *output = series (48, POISON, 0);
  uint64_t twos[64], fours[8], sent_at[8], received_at[8];

  for (uint64_t i = 0; i < n * n; i++)
    twos[i] = 2;
  for (uint64_t i = 0; i < n; i++) {
    fours[i] = 4;
    sent_at[i] = 2 * i;
    received_at[i] = 6 * i;
  }
  OK (HcclAlltoAllV (input, twos, sent_at, I32, output, fours, received_at, HCCL_DATA_TYPE_INT16,
                     ON));
  OK (HcclAlltoAllVC (input, twos, I32, output + 32, HCCL_DATA_TYPE_FP32, ON));
  finish (rank);
  for (uint64_t i = 0; i < n; i++) {
    expect_series (output + 3 * i, 2, (int32_t) (1000 * i + 2 * r), 1);
    EXPECT (output[3 * i + 2], POISON);
    expect_series (output + 32 + 2 * i, 2, (int32_t) (1000 * i + 2 * r), 1);
  }
  EXPECT (HcclAlltoAllVC (input, twos, I32, output, HCCL_DATA_TYPE_INT16, ON), HCCL_E_PARA);
  sent_at[0] = 1ULL << 62;
  EXPECT (HcclAlltoAllV (input, twos, sent_at, I32, output, fours, received_at,
                         HCCL_DATA_TYPE_INT16, ON),
          HCCL_E_PARA);
  expect_message ("past the limit");
  release (input, output, 48);
}

static void
messages (const Rank *rank)
{
  const uint32_t r = rank->rank, n = rank->size, next = (r + 1) % n, previous = (r + n - 1) % n;
  const uint64_t count = 50000;
  int32_t *input = series (count, 1000 * (int32_t) r, 1), *output = series (count, POISON, 0);
  double wide = r, wide_got = -1;

  if (r % 2 == 0 && r + 1 < n)
    OK (HcclSend (input, count, I32, next, ON));
  if (r % 2 == 1)
    OK (HcclRecv (output, count, I32, previous, ON));
  finish (rank);
  expect_series (output, count, r % 2 ? 1000 * (int32_t) previous : POISON, (int32_t) r % 2);

  /* Empty items, two types, and the caller itself. */
  HcclSendRecvItem items[] = {
    { HCCL_SEND, NULL, 0, I32, next },
    { HCCL_SEND, input + 5, 1, I32, next },
    { HCCL_SEND, &wide, 1, HCCL_DATA_TYPE_FP64, next },
    { HCCL_RECV, output, 1, I32, previous },
    { HCCL_RECV, NULL, 0, I32, previous },
    { HCCL_RECV, &wide_got, 1, HCCL_DATA_TYPE_FP64, previous },
    { HCCL_RECV, output + 1, 2, I32, r },
    { HCCL_SEND, input, 2, I32, r },
  };
  OK (HcclBatchSendRecv (items, LENGTH (items), ON));
  finish (rank);
  EXPECT (output[0], 1000 * previous + 5);
  EXPECT (wide_got, previous);
  expect_series (output + 1, 2, 1000 * (int32_t) r, 1);

  OK (HcclGroupStart ());
  for (uint32_t peer = 0; peer < n; peer++) {
    OK (HcclGroupStart ());
    OK (HcclSend (input + peer, 6000, I32, peer, ON));
    OK (HcclGroupEnd ());
  }
  for (uint32_t peer = 0; peer < n; peer++)
    OK (HcclRecv (output + 6000 * (size_t) peer, 6000, I32, peer, ON));
  OK (HcclGroupEnd ());
  finish (rank);
  for (uint32_t peer = 0; peer < n; peer++)
    expect_series (output + 6000 * (size_t) peer, 6000, (int32_t) (1000 * peer + r), 1);
  release (input, output, count);
}

/* On two ranks, 2 + 3 = 5 and 2 * 3 = 6 in each type's own bits. */
static void
types (const Rank *rank)
{
  static const struct {
    HcclDataType type;
    uint64_t two, three, five, six;
  } cases[] = {
    { HCCL_DATA_TYPE_INT8, 2, 3, 5, 6 },
    { HCCL_DATA_TYPE_INT16, 2, 3, 5, 0 },
    { HCCL_DATA_TYPE_INT64, 2, 3, 5, 6 },
    { HCCL_DATA_TYPE_UINT64, 2, 3, 5, 6 },
    { HCCL_DATA_TYPE_FP16, 0x4000, 0x4200, 0x4500, 0x4600 },
    { HCCL_DATA_TYPE_BFP16, 0x4000, 0x4040, 0x40a0, 0 },
    { HCCL_DATA_TYPE_FP32, 0x40000000, 0x40400000, 0x40a00000, 0x40c00000 },
    { HCCL_DATA_TYPE_FP64, 0x4000ULL << 48, 0x4008ULL << 48, 0x4014ULL << 48, 0x4018ULL << 48 },
  };
  uint8_t own = (uint8_t) (0x70 + rank->rank), both[2];

  if (rank->rank >= 2 || rank->size < 2)
    return;

  const Rank pair = cut (rank, 0, 1, 2, NULL);
  for (size_t i = 0; i < LENGTH (cases); i++) {
    uint64_t value = pair.rank == 0 ? cases[i].two : cases[i].three, sum = 0, product = 0;
    OK (HcclAllReduce (&value, &sum, 1, cases[i].type, SUM, pair.comm, pair.stream));
    EXPECT (HcclAllReduce (&value, &product, 1, cases[i].type, HCCL_REDUCE_PROD, pair.comm,
                           pair.stream),
            cases[i].six != 0 ? HCCL_SUCCESS : HCCL_E_NOT_SUPPORT);
    finish (&pair);
    EXPECT (sum, cases[i].five);
    EXPECT (product, cases[i].six);
  }
  OK (HcclAllGather (&own, both, 1, HCCL_DATA_TYPE_FP8E4M3, pair.comm, pair.stream));
  finish (&pair);
  EXPECT (both[0] << 8 | both[1], 0x7071);
  OK (HcclCommDestroy (pair.comm));
}

static void
bad_arguments (const Rank *rank)
{
  int32_t a[64] = { 0 }, b[64];
  uint64_t zeros[8] = { 0 }, ones[8] = { 1, 1, 1, 1, 1, 1, 1, 1 };
  HcclSendRecvItem lonely = { HCCL_SEND, a, 1, I32, rank->rank };

  OK (HcclAllReduce (NULL, NULL, 0, I32, SUM, NULL, NULL));
  OK (HcclSend (NULL, 0, I32, 99, NULL, NULL));
  OK (HcclBatchSendRecv (NULL, 0, NULL, NULL));
  OK (HcclAllGatherV (NULL, 0, NULL, zeros, zeros, I32, ON));
  OK (HcclAlltoAllV (NULL, zeros, zeros, I32, NULL, zeros, zeros, I32, ON));
  EXPECT (HcclReduceScatterV (NULL, zeros, zeros, NULL, 0, I32, SUM, NULL, rank->stream),
          HCCL_E_PTR);
  EXPECT (HcclAllReduce (a, b, 4, I32, SUM, rank->comm, NULL), HCCL_E_PTR);
  EXPECT (HcclReduce (a, NULL, 4, I32, SUM, 0, ON), HCCL_E_PTR);
  expect_message ("recvBuf is NULL");
  EXPECT (HcclRecv (NULL, 4, I32, 0, ON), HCCL_E_PTR);
  EXPECT (HcclAllReduce (a, b, 1ULL << 35, I32, SUM, ON), HCCL_E_PARA);
  EXPECT (HcclAllReduce (a, a + 1, 4, I32, SUM, ON), HCCL_E_PARA);
  EXPECT (HcclAllReduce ((char *) a + 1, b, 4, I32, SUM, ON), HCCL_E_PARA);
  EXPECT (HcclBroadcast (a, 4, I32, rank->size, ON), HCCL_E_PARA);
  EXPECT (HcclSend (a, 4, I32, rank->size, ON), HCCL_E_PARA);
  EXPECT (HcclAlltoAll (a, 1, I32, b, 2, I32, ON), HCCL_E_PARA);
  EXPECT (HcclAlltoAll (a, 1, I32, a, 1, I32, ON), HCCL_E_PARA);
  EXPECT (HcclAlltoAllV (a, ones, zeros, I32, a, ones, zeros, I32, ON), HCCL_E_PARA);
  EXPECT (HcclAllGatherV (a, 2, b, ones, zeros, I32, ON), HCCL_E_PARA);
  EXPECT (HcclAllReduce (a, b, 4, I32, (HcclReduceOp) 4, ON), HCCL_E_NOT_SUPPORT);
  EXPECT (HcclAllReduce (a, b, 4, HCCL_DATA_TYPE_UINT32, SUM, ON), HCCL_E_NOT_SUPPORT);
  EXPECT (HcclBroadcast (a, 1, HCCL_DATA_TYPE_INT128, 0, ON), HCCL_E_NOT_SUPPORT);
  EXPECT (HcclSend (a, 4, I32, rank->rank, ON), HCCL_E_NOT_SUPPORT);
  EXPECT (HcclBatchSendRecv (&lonely, 1, ON), HCCL_E_PARA);
  EXPECT (HcclGroupEnd (), HCCL_E_NOT_SUPPORT);
  check_sum (rank);
}

/* 8 ranks as 2 nodes of 4: the world, tensor-parallel groups 4:1 and data-parallel groups 2:4. */
static void
training (const Rank *rank)
{
  const Rank tensor = cut (rank, rank->rank / 4 * 4, 1, 4, NULL);
  const Rank data = cut (rank, rank->rank % 4, 4, 2, NULL);
  const uint64_t count = 1 << 20;
  int32_t *input = series (count, 0, 1), *output = series (count, POISON, 0);

  for (int step = 0; step < 2; step++) {
    OK (HcclAllGather (input, output, count / 4, I32, tensor.comm, rank->stream));
    OK (HcclAllReduce (input, output, count, I32, SUM, data.comm, rank->stream));
    OK (HcclAllGather (input, output, count / 8, I32, ON));
    OK (HcclAllReduce (input, output, count, I32, SUM, ON));
    OK (HcclBroadcast (output, count, I32, 0, ON));
    finish (rank);
    expect_series (output, count, 0, 8);
    check_sum (rank);
  }
  OK (HcclCommDestroy (tensor.comm));
  OK (HcclCommDestroy (data.comm));
  release (input, output, count);
}

/* The same tensor-parallel groups, each from a root info of its own. */
static void
rooted_groups (const Rank *rank)
{
  Rank tensor = cut (rank, rank->rank / 4 * 4, 1, 4, NULL);
  const HcclRootInfo info = share_root_info (&tensor);
  const uint64_t count = 1 << 18;
  int32_t *input = series (count, (int32_t) (tensor.rank * count), 1);
  int32_t *output = series (4 * count, POISON, 0);

  OK (HcclCommDestroy (tensor.comm));
  OK (HcclCommInitRootInfo (4, &info, tensor.rank, &tensor.comm));
  for (int step = 0; step < 2; step++)
    OK (HcclAllGather (input, output, count, I32, tensor.comm, rank->stream));
  finish (rank);
  expect_series (output, 4 * count, 0, 1);
  OK (HcclCommDestroy (tensor.comm));
  release (input, output, 4 * count);
}

static void
some_in_place (const Rank *rank)
{
  const int32_t ranks = (int32_t) rank->size;

  for (uint64_t count = 1000000; count > 0; count /= 4) {
    int32_t *input = series (count, (int32_t) rank->rank, 1);
    int32_t *apart = series (count, 0, 0), *output = rank->rank % 2 ? input : apart;

    OK (HcclAllReduce (input, output, count, I32, HCCL_REDUCE_SUM, rank->comm, rank->stream));
    finish (rank);
    expect_series (output, count, ranks * (ranks - 1) / 2, ranks);
    OK (aclrtFree (input));
    OK (aclrtFree (apart));
  }
}

const Scenario operator_scenarios[] = {
  { "some_in_place", some_in_place },
  { "collectives", collectives },
  { "uneven_blocks", uneven_blocks },
  { "uneven_exchanges", uneven_exchanges },
  { "mixed_types", mixed_types },
  { "messages", messages },
  { "types", types },
  { "bad_arguments", bad_arguments },
  { "training", training },
  { "rooted_groups", rooted_groups },
  { "sum", check_sum },
  { NULL, NULL },
};
