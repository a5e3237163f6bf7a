/* What the host tells the kernel. The run-time compiler reads this file too, and has no headers.
 *
 * A table is a list of chains. A chain is a word with its length in bytes and its number of
 * operands, and then a word for each operand. For each element a thread goes through the operands
 * in order, with one accumulator. No chain touches what another writes. */
#ifndef TUTTI_KERNEL_TABLE_H
#define TUTTI_KERNEL_TABLE_H

typedef unsigned long long TuttiKernelWord;

enum {
  TUTTI_KERNEL_WORDS = 472, /* leaves room in 4 KiB for the arguments that HIP adds */
  TUTTI_KERNEL_THREADS = 256,
  TUTTI_TILE_BYTES = 8192, /* what a block takes from a chain at a time */
  TUTTI_KERNEL_BUFFERS = 4,
  TUTTI_SPILL_BUFFER = 3, /* follows those of TuttiBuffer */
  /* The bits below these hold a chain's length, or an operand's offset. */
  TUTTI_COUNT_SHIFT = 54,
  TUTTI_BUFFER_SHIFT = 54,
  TUTTI_ACTION_SHIFT = 56,
};

typedef enum {
  TUTTI_DO_COPY, /* to the next operand, bit for bit */
  TUTTI_DO_LOAD,
  TUTTI_DO_COMBINE,
  TUTTI_DO_STORE,
  TUTTI_DO_STORE_DIVIDED,
  /* These keep the accumulator unrounded, for a reduction that takes several launches. */
  TUTTI_DO_SAVE,
  TUTTI_DO_RESTORE,
} TuttiKernelAction;

typedef enum { TUTTI_BY_SUM, TUTTI_BY_PROD, TUTTI_BY_MIN, TUTTI_BY_MAX } TuttiKernelReduction;

typedef struct {
  char *buffers[TUTTI_KERNEL_BUFFERS];
  int reduction, divisor, n_words;
} TuttiKernelArguments;

typedef struct {
  TuttiKernelWord words[TUTTI_KERNEL_WORDS];
} TuttiKernelTable;

#endif
