/* The kernel between two rounds, for CUDA and HIP. It is compiled at run time, after table.h, and
 * gives the bits of exec/kernels/portable.c. Threads never wait for each other. */

typedef unsigned long long Offset;

#define INLINE __device__ __forceinline__

/* Without this, a thread may copy the table to its own memory in order to index it. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700 &&                                              \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1107
#define PARAMETER(Type) const __grid_constant__ Type
#elif !defined(PARAMETER)
#define PARAMETER(Type) const Type
#endif

template <typename To, typename From>
static INLINE To
same_bits (From from)
{
  union {
    From from;
    To to;
  } bits = { from };
  return bits.to;
}

#if defined(__CUDA_ARCH__)
static INLINE float
widen_fp16 (unsigned short half)
{
  float value;
  asm ("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

static INLINE unsigned short
round_to_fp16 (float value)
{
  unsigned short half;
  asm ("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}
#elif defined(__HIP__)
static INLINE float
widen_fp16 (unsigned short half)
{
  return same_bits<_Float16> (half);
}

static INLINE unsigned short
round_to_fp16 (float value)
{
  return same_bits<unsigned short> ((_Float16) value);
}
#endif

/* An element is Stored in memory, compared and divided as a Value, and added and multiplied as
 * Wrapping. */
template <typename S, typename V, typename W> struct Integer {
  typedef S Stored;
  typedef V Value;
  typedef W Wrapping;
  static INLINE V widen (S stored) { return stored; }
  static INLINE S narrow (V value) { return (S) value; }
};

template <typename S, typename V, S quiet_nan> struct Real {
  typedef S Stored;
  typedef V Value;
  typedef V Wrapping;
  static INLINE V widen (S stored) { return same_bits<V> (stored); }
  static INLINE S narrow (V value) { return value != value ? quiet_nan : same_bits<S> (value); }
};

struct Fp16 {
  typedef unsigned short Stored;
  typedef float Value;
  typedef float Wrapping;
  static INLINE float widen (Stored stored) { return widen_fp16 (stored); }
  static INLINE Stored narrow (float value) { return value != value ? 0x7e00 : round_to_fp16 (value); }
};

struct Bf16 : Fp16 {
  static INLINE float widen (Stored stored) { return same_bits<float> ((unsigned) stored << 16); }
  static INLINE Stored narrow (float value)
  {
    const unsigned bits = same_bits<unsigned> (value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

/* What a thread reads or writes in one access: 16 bytes, or an element. */
struct alignas (16) Vector {
  unsigned words[4];
};

template <typename Stored> static INLINE Stored
element_of (Stored access, int)
{
  return access;
}

template <typename Stored> static INLINE Stored
element_of (const Vector &access, int i)
{
  const int size = sizeof (Stored), first = i * size / 4;
  if (size == 8)
    return (Stored) (access.words[first] | (Offset) access.words[first | 1] << 32);
  return (Stored) (access.words[first] >> i * size % 4 * 8);
}

template <typename Stored> static INLINE void
set_element (Stored &access, int, Stored element)
{
  access = element;
}

/* The vector starts as zeros. */
template <typename Stored> static INLINE void
set_element (Vector &access, int i, Stored element)
{
  const int size = sizeof (Stored), first = i * size / 4;
  const Offset bits = (Offset) element & ~0ULL >> (64 - 8 * size);
  access.words[first] |= (unsigned) bits << i * size % 4 * 8;
  if (size == 8)
    access.words[first | 1] = (unsigned) (bits >> 32);
}

static INLINE Offset
low_bits (TuttiKernelWord word)
{
  return word & ((1ULL << TUTTI_COUNT_SHIFT) - 1);
}

static INLINE char *
address_of (const TuttiKernelArguments &arguments, TuttiKernelWord operand)
{
  return arguments.buffers[operand >> TUTTI_BUFFER_SHIFT & 3] + low_bits (operand);
}

#define FOR_EACH(i, n) _Pragma ("unroll") for (int i = 0; i < (n); i++)

template <typename Type, int n, typename Access> static INLINE void
combine (int reduction, typename Type::Value (&sums)[n], const Access *loaded)
{
  typedef typename Type::Value Value;
  typedef typename Type::Wrapping Wrapping;
  const int width = sizeof (Access) / sizeof (typename Type::Stored);
  Value next[n];

  FOR_EACH (i, n) next[i] = Type::widen (element_of<typename Type::Stored> (loaded[i / width], i % width));
  if (reduction == TUTTI_BY_SUM) {
    FOR_EACH (i, n) sums[i] = (Value) ((Wrapping) sums[i] + (Wrapping) next[i]);
  } else if (reduction == TUTTI_BY_PROD) {
    FOR_EACH (i, n) sums[i] = (Value) ((Wrapping) sums[i] * (Wrapping) next[i]);
  } else if (reduction == TUTTI_BY_MIN) {
    FOR_EACH (i, n) sums[i] = next[i] < sums[i] || next[i] != next[i] ? next[i] : sums[i];
  } else {
    FOR_EACH (i, n) sums[i] = next[i] > sums[i] || next[i] != next[i] ? next[i] : sums[i];
  }
}

/* Averages are rare, and a division in line for each element would treble the time to compile. */
template <typename Value> static __device__ __noinline__ Value
divide (Value sum, int divisor)
{
  return sum / (Value) divisor;
}

/* Runs the operands from @first to @last on up to @depth accesses, which are in flight together:
 * the one @at that byte, and those whole blocks of threads further on that start before @end. */
template <typename Type, typename Access, int depth> static INLINE void
run_operands (const TuttiKernelArguments &arguments, const TuttiKernelTable &table, int first,
              int last, Offset at, Offset end)
{
  typedef typename Type::Stored Stored;
  typedef typename Type::Value Value;
  const int width = sizeof (Access) / sizeof (Stored), n = width * depth;
  Value sums[n] = {};

#define FOR_EACH_ACCESS(i)                                                                         \
  FOR_EACH (i, depth) if (at + i * TUTTI_KERNEL_THREADS * sizeof (Access) < end)

  if (at >= end)
    return;
  for (int word = first; word <= last; word++) {
    const int action = (int) (table.words[word] >> TUTTI_ACTION_SHIFT);
    char *operand = address_of (arguments, table.words[word]);
    Access data[depth] = {};

    if (width == 1 && action >= TUTTI_DO_SAVE) {
      Value *spill = (Value *) operand + at / sizeof (Stored);
      FOR_EACH_ACCESS (i) {
        if (action == TUTTI_DO_SAVE)
          spill[i * TUTTI_KERNEL_THREADS] = sums[i];
        else
          sums[i] = spill[i * TUTTI_KERNEL_THREADS];
      }
      continue;
    }
    if (action <= TUTTI_DO_COMBINE) {
      FOR_EACH_ACCESS (i) data[i] = ((const Access *) (operand + at))[i * TUTTI_KERNEL_THREADS];
    }
    if (action == TUTTI_DO_LOAD) {
      FOR_EACH (i, n) sums[i] = Type::widen (element_of<Stored> (data[i / width], i % width));
      continue;
    }
    if (action == TUTTI_DO_COMBINE) {
      combine<Type> (arguments.reduction, sums, data);
      continue;
    }
    if (action == TUTTI_DO_STORE_DIVIDED) {
      FOR_EACH (i, n) sums[i] = divide (sums[i], arguments.divisor);
    }
    if (action == TUTTI_DO_COPY) {
      operand = address_of (arguments, table.words[++word]);
    } else {
      FOR_EACH (i, n) set_element<Stored> (data[i / width], i % width, Type::narrow (sums[i]));
    }
    FOR_EACH_ACCESS (i) ((Access *) (operand + at))[i * TUTTI_KERNEL_THREADS] = data[i];
  }
}

/* Returns: where within 16 bytes all the operands start, or -1 if vectors do not suit them. */
static INLINE int
common_phase (const TuttiKernelArguments &arguments, const TuttiKernelTable &table, int first,
              int last)
{
  const int phase = (Offset) address_of (arguments, table.words[first]) % sizeof (Vector);

#pragma unroll 1
  for (int word = first; word <= last; word++)
    if ((int) ((Offset) address_of (arguments, table.words[word]) % sizeof (Vector)) != phase ||
        table.words[word] >> TUTTI_ACTION_SHIFT >= TUTTI_DO_SAVE)
      return -1;
  return phase;
}

static INLINE Offset
lesser (Offset a, Offset b)
{
  return a < b ? a : b;
}

/* Takes every gridDim.x-th tile of a chain of @bytes, from @tile on. Returns: the one after them. */
template <typename Type> static INLINE Offset
run_chain (const TuttiKernelArguments &arguments, const TuttiKernelTable &table, int first,
           int last, Offset bytes, Offset tile)
{
  typedef typename Type::Stored Stored;
  const int vectors = TUTTI_TILE_BYTES / TUTTI_KERNEL_THREADS / sizeof (Vector), elements = 4;
  const int phase = common_phase (arguments, table, first, last);
  const Offset head = lesser (-phase & 15, bytes), tail = bytes - (bytes - head) % sizeof (Vector);

  for (; tile * TUTTI_TILE_BYTES < bytes; tile += gridDim.x) {
    Offset start = tile * TUTTI_TILE_BYTES, end = lesser (start + TUTTI_TILE_BYTES, bytes);

    if (phase >= 0) {
      run_operands<Type, Vector, vectors> (arguments, table, first, last, head + start + threadIdx.x * sizeof (Vector), tail);
      if (tile > 0)
        continue;
      /* The first tile also has the few elements before and after the vectors. */
      start = threadIdx.x < 32 ? 0 : tail;
      end = threadIdx.x < 32 ? head : bytes;
    }
    start += (phase >= 0 && threadIdx.x < 64 ? threadIdx.x % 32 : threadIdx.x) * sizeof (Stored);
    for (; start < end; start += elements * TUTTI_KERNEL_THREADS * sizeof (Stored))
      run_operands<Type, Stored, elements> (arguments, table, first, last, start, end);
  }
  return tile;
}

/* The tiles of all chains are numbered in one row, and dealt to the blocks in turn. */
template <typename Type> static INLINE void
run_table (const TuttiKernelArguments &arguments, const TuttiKernelTable &table)
{
  Offset tile = blockIdx.x;

  for (int word = 0; word < arguments.n_words;) {
    const Offset bytes = low_bits (table.words[word]);
    const Offset n_tiles = (bytes + TUTTI_TILE_BYTES - 1) / TUTTI_TILE_BYTES;
    const int last = word + (int) (table.words[word] >> TUTTI_COUNT_SHIFT);

    if (tile < n_tiles)
      tile = run_chain<Type> (arguments, table, word + 1, last, bytes, tile);
    tile -= n_tiles;
    word = last + 1;
  }
}

#define KERNEL(name, ...)                                                                          \
  extern "C" __global__ void __launch_bounds__ (TUTTI_KERNEL_THREADS)                              \
      tutti_round_##name (PARAMETER (TuttiKernelArguments) arguments,                           \
                          PARAMETER (TuttiKernelTable) table)                                   \
  {                                                                                                \
    run_table<__VA_ARGS__> (arguments, table);                                                     \
  }

#define FOR_EACH_TYPE(X) \
  X (fp32, Real<unsigned, float, 0x7fc00000U>) \
  X (fp16, Fp16) \
  X (bf16, Bf16) \
  X (fp64, Real<unsigned long long, double, 0x7ff8000000000000ULL>) \
  X (int8, Integer<signed char, int, unsigned>) \
  X (int16, Integer<short, int, unsigned>) \
  X (int32, Integer<int, int, unsigned>) \
  X (int64, Integer<long long, long long, unsigned long long>) \
  X (uint8, Integer<unsigned char, unsigned, unsigned>) \
  X (uint16, Integer<unsigned short, unsigned, unsigned>) \
  X (uint32, Integer<unsigned, unsigned, unsigned>) \
  X (uint64, Integer<unsigned long long, unsigned long long, unsigned long long>)

FOR_EACH_TYPE (KERNEL)
