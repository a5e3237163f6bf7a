/* The rows of nccl-tests and rccl-tests: size, count, type, perhaps a reduction and a root, and
 * then time, algbw, busbw and a check, out of place and in place. */
#include "sim/calibrate/readers/run.h"

#include <math.h>
#include <string.h>

#define BIT(op) (1U << (op))
#define EXCHANGES (BIT (TUTTI_ALLTOALL) | BIT (TUTTI_ALLTOALLV) | BIT (TUTTI_SENDRECV))

enum { N_LEADING = 3 };

/* A printed number, and how far rounding may have moved it. */
typedef struct {
  double value, slack;
} Printed;

typedef struct {
  guint64 bytes, count;
  int dtype;
  gboolean reduces, has_root;
  Printed time, algbw, busbw;
  Printed checks[2]; /* NAN for N/A */
} Row;

/* Returns: the place of the first of @names, from @start on, that is @name or @other; or -1. */
static int
place_of (char *const *names, int start, const char *name, const char *other)
{
  for (int i = start; names[i] != NULL; i++)
    if (g_str_equal (names[i], name) || g_strcmp0 (names[i], other) == 0)
      return i;
  return -1;
}

/* A pasted log may have lost the # of "#wrong". */
static int
place_of_check (char *const *names, int start)
{
  return MAX (place_of (names, start, "#wrong", "wrong"), place_of (names, start, "error", NULL));
}

gboolean
tutti_nccl_read_columns (TuttiLogRun *run, char *const *names)
{
  const int time = place_of (names, 0, "time", "cputime");
  if (time < 0)
    return FALSE;

  char *const *values = names + time;
  TuttiLogColumns columns = { .n_values = (int) g_strv_length ((char **) values),
                              .algbw = place_of (values, 0, "algbw", NULL),
                              .busbw = place_of (values, 0, "busbw", NULL),
                              .checks[0] = place_of_check (values, 0),
                              .has_cpu_times = g_str_equal (values[0], "cputime") };
  columns.checks[1] = MAX (place_of_check (values, columns.checks[0] + 1), columns.checks[0]);
  columns.n_values += place_of (values, 0, "timestamp", NULL) >= 0; /* a date and a time */
  if (columns.algbw < 0 || columns.busbw < 0 || columns.checks[0] < 0)
    return FALSE;
  run->columns = columns;
  return TRUE;
}

static gboolean
read_printed (const char *word, Printed *number)
{
  const char *point = strchr (word, '.'), *exponent = strpbrk (word, "eE");
  const double decimals = point != NULL ? (double) strspn (point + 1, "0123456789") : 0;
  char *end;

  number->value = g_ascii_strtod (word, &end);
  number->slack =
      0.501 * pow (10, (exponent != NULL ? g_ascii_strtod (exponent + 1, NULL) : 0) - decimals);
  return *end == '\0' && number->value >= 0;
}

static gboolean
read_check (const char *word, Printed *check)
{
  *check = (Printed){ .value = strstr (word, "nan") != NULL ? INFINITY : NAN };
  return g_str_equal (word, "N/A") || isinf (check->value) || read_printed (word, check);
}

/* @words are those between the type and the first time. */
static gboolean
read_reduction_and_root (char *const *words, int n_words, Row *row)
{
  gint64 root = -1;

  if (n_words > 0 && g_ascii_isalpha (words[0][0])) {
    row->reduces = !g_str_equal (*words++, "none");
    n_words--;
  }
  if (n_words > 0 && g_ascii_string_to_signed (words[0], 10, -1, G_MAXINT, &root, NULL))
    n_words--;
  row->has_root = root >= 0;
  return n_words == 0;
}

static gboolean
parse (const TuttiLogColumns *columns, char *const *words, Row *row)
{
  const int first = (int) g_strv_length ((char **) words) - columns->n_values;

  if (first < N_LEADING)
    return FALSE;

  char *const *values = words + first;
  *row = (Row){ .dtype = tutti_dtype_called (words[2]) };
  return g_ascii_string_to_unsigned (words[0], 10, 0, TUTTI_MAX_BYTES, &row->bytes, NULL) &&
         g_ascii_string_to_unsigned (words[1], 10, 0, TUTTI_MAX_BYTES, &row->count, NULL) &&
         read_reduction_and_root (words + N_LEADING, first - N_LEADING, row) &&
         read_printed (values[0], &row->time) &&
         read_printed (values[columns->algbw], &row->algbw) &&
         read_printed (values[columns->busbw], &row->busbw) &&
         read_check (values[columns->checks[0]], &row->checks[0]) &&
         read_check (values[columns->checks[1]], &row->checks[1]);
}

static uint64_t
blocks_of (const Row *row)
{
  return row->count > 0 ? row->bytes / (row->count * tutti_dtype_size (row->dtype)) : 0;
}

/* Whether algbw is @bytes over the time, as far as their digits tell. */
static gboolean
agrees (const Row *row, double bytes)
{
  const Printed time = row->time, rate = row->algbw;

  return (time.value - time.slack) * MAX (rate.value - rate.slack, 0) * 1e3 <= bytes * 1.001 &&
         (time.value + time.slack) * (rate.value + rate.slack) * 1e3 >= bytes * 0.999;
}

static unsigned
operators_like (const Row *row)
{
  const gboolean has_blocks = blocks_of (row) > 1;
  unsigned ops;

  if (row->has_root && has_blocks)
    return BIT (TUTTI_SCATTER) | BIT (TUTTI_GATHER);
  if (row->has_root)
    return row->reduces ? BIT (TUTTI_REDUCE) : BIT (TUTTI_BROADCAST);
  if (has_blocks)
    ops = (EXCHANGES & ~BIT (TUTTI_SENDRECV)) |
          (row->reduces ? BIT (TUTTI_REDUCESCATTER) | BIT (TUTTI_REDUCESCATTERV)
                        : BIT (TUTTI_ALLGATHER) | BIT (TUTTI_ALLGATHERV) | BIT (TUTTI_HYPERCUBE));
  else
    ops = (row->busbw.value > row->algbw.value ? 0 : BIT (TUTTI_SENDRECV)) |
          (row->reduces ? BIT (TUTTI_ALLREDUCE) : 0);
  /* Exchanges are never checked in place. */
  if (isnan (row->checks[0].value))
    return ops;
  return ops & (isnan (row->checks[1].value) ? EXCHANGES : ~EXCHANGES);
}

static void
add (TuttiLogRun *run, const Row *row, int line)
{
  const Printed algbw = row->algbw, busbw = row->busbw;
  /* A time in exponent form has two digits only. */
  const gboolean trusts_rate =
      row->time.slack > 1 && algbw.slack * row->time.value < row->time.slack * algbw.value;
  const TuttiLogRow kept = { line, row->bytes,
                             trusts_rate ? (double) row->bytes / algbw.value / 1e9
                                         : row->time.value / 1e6,
                             row->dtype };

  g_array_append_val (run->rows, kept);
  run->possible &= operators_like (row);
  run->n_blocks = blocks_of (row);
  run->least_factor =
      MAX (run->least_factor, (busbw.value - busbw.slack) / (algbw.value + algbw.slack));
  if (algbw.value > algbw.slack)
    run->most_factor =
        MIN (run->most_factor, (busbw.value + busbw.slack) / (algbw.value - algbw.slack));
}

/* Until 2020, algbw left out a rank's own block. */
static gboolean
is_consistent (const Row *row)
{
  const double bytes = (double) row->bytes, blocks = (double) blocks_of (row);

  return isfinite (row->time.value) &&
         (agrees (row, bytes) || (blocks > 1 && agrees (row, bytes - bytes / blocks)));
}

gboolean
tutti_nccl_read_row (TuttiLogRun *run, char *const *words, int line, TuttiSkipped *skipped)
{
  Row row;

  if (!parse (&run->columns, words, &row))
    return FALSE;
  if (row.bytes == 0)
    skipped->empty++;
  else if (row.dtype < 0 || run->columns.has_cpu_times || run->op >= TUTTI_N_OPERATORS)
    skipped->unsupported++;
  else if (row.time.value == 0 || !is_consistent (&row))
    return FALSE;
  else if (row.checks[0].value >= 1 || row.checks[1].value >= 1)
    skipped->wrong++;
  else
    add (run, &row, line);
  return TRUE;
}
