#include "algos/checker/values.h"

#include "base/core/arith.h"
#include "base/core/list.h"

/* Position p holds the term numbered terms[p], at the offset p + shifts[p]. */
typedef struct {
  TuttiIntervals terms, shifts;
} Buffer;

typedef TUTTI_LIST (TuttiSegment) Segments;

struct TuttiValues {
  int n_ranks;
  Buffer (*buffers)[TUTTI_N_BUFFERS];
  GPtrArray *terms; /* by number; 0 is NULL */
  GHashTable *known_terms;
  Segments result, operand, spare;
  uint64_t n_writes;
};

static guint
hash_term (gconstpointer key)
{
  const TuttiTerm *term = key;
  const uint64_t right = term->right != NULL ? term->right->number : 0;

  return tutti_mix (tutti_mix (term->shift, term->kind), right << 32 | term->left->number);
}

static gboolean
terms_equal (gconstpointer a, gconstpointer b)
{
  const TuttiTerm *x = a, *y = b;
  return x->left == y->left && x->right == y->right && x->shift == y->shift && x->kind == y->kind;
}

static TuttiTerm *
add_term (TuttiValues *values, TuttiTerm model)
{
  model.number = values->terms->len;
  TuttiTerm *term = g_memdup2 (&model, sizeof model);
  g_ptr_array_add (values->terms, term);
  return term;
}

static TuttiTerm *
compose (TuttiValues *values, TuttiTermKind kind, TuttiTerm *left, TuttiTerm *right, uint64_t shift)
{
  const TuttiTerm model = { left, right, shift, kind, .rank = left->rank };
  TuttiTerm *term = g_hash_table_lookup (values->known_terms, &model);

  if (term == NULL) {
    term = add_term (values, model);
    g_hash_table_add (values->known_terms, term);
  }
  return term;
}

static void
put (TuttiValues *values, TuttiOpSite place, TuttiSegment segment)
{
  Buffer *buffer = &values->buffers[place.rank][place.buffer];
  const uint64_t end = place.offset + segment.length;

  tutti_intervals_set (&buffer->terms, place.offset, end, segment.term->number);
  tutti_intervals_set (&buffer->shifts, place.offset, end, segment.offset - place.offset);
  values->n_writes++;
}

TuttiValues *
tutti_values_new (TuttiSchedule *const *schedules, int n_ranks)
{
  TuttiValues *values = g_new0 (TuttiValues, 1);

  values->n_ranks = n_ranks;
  values->buffers = g_malloc0_n (n_ranks, sizeof *values->buffers);
  values->terms = g_ptr_array_new_with_free_func (g_free);
  values->known_terms = g_hash_table_new (hash_term, terms_equal);
  g_ptr_array_add (values->terms, NULL);
  for (int rank = 0; rank < n_ranks; rank++) {
    const TuttiCall *call = tutti_schedule_call (schedules[rank]);
    const TuttiPiece input =
        tutti_locate (call, (TuttiPiece){ TUTTI_INPUT, 0, tutti_call_extent (call, TUTTI_INPUT) });
    TuttiTerm *term = add_term (values, (TuttiTerm){ .kind = TUTTI_TERM_INPUT, .rank = rank });
    put (values, (TuttiOpSite){ rank, input.buffer, input.offset },
         (TuttiSegment){ term, 0, input.length });
  }
  return values;
}

void
tutti_values_free (TuttiValues *values)
{
  for (int rank = 0; rank < values->n_ranks; rank++)
    for (int buffer = 0; buffer < TUTTI_N_BUFFERS; buffer++) {
      tutti_intervals_clear (&values->buffers[rank][buffer].terms);
      tutti_intervals_clear (&values->buffers[rank][buffer].shifts);
    }
  g_hash_table_unref (values->known_terms);
  g_ptr_array_unref (values->terms);
  g_free (values->buffers);
  g_free (values->result.items);
  g_free (values->operand.items);
  g_free (values->spare.items);
  g_free (values);
}

TuttiSegment
tutti_values_get (const TuttiValues *values, TuttiOpSite place, uint64_t length)
{
  const Buffer *buffer = &values->buffers[place.rank][place.buffer];
  uint64_t term_end, shift_end;
  const uint64_t number = tutti_intervals_get (&buffer->terms, place.offset, &term_end);
  const uint64_t shift = tutti_intervals_get (&buffer->shifts, place.offset, &shift_end);
  const uint64_t end = MIN (term_end, shift_end);

  return (TuttiSegment){ values->terms->pdata[number], place.offset + shift,
                         MIN (length, end - place.offset) };
}

uint64_t
tutti_values_count_writes (const TuttiValues *values)
{
  return values->n_writes;
}

static gboolean
gather (TuttiValues *values, int rank, const TuttiOp *op, uint32_t source, Segments *segments,
        GError **error)
{
  TuttiWalk walk = tutti_walk (op->sources[source]);

  segments->length = 0;
  for (TuttiPiece piece; (piece = tutti_walk_peek (&walk)).length > 0;) {
    const TuttiSegment segment =
        tutti_values_get (values, (TuttiOpSite){ rank, piece.buffer, piece.offset }, piece.length);
    if (segment.term == NULL)
      return tutti_blame (error, rank, op, "reads %s[%" PRIu64 "], which nothing has written",
                          tutti_buffer_names[piece.buffer], piece.offset);
    *tutti_list_push (*segments) = segment;
    tutti_walk_advance (&walk, segment.length);
  }
  return TRUE;
}

/* Uses up the start of the segment at @index, and moves on if that was all of it. */
static void
consume (Segments *segments, size_t *index, uint64_t length)
{
  TuttiSegment *segment = &segments->items[*index];

  segment->offset += length;
  segment->length -= length;
  *index += segment->length == 0;
}

/* result = result + operand */
static void
accumulate (TuttiValues *values, TuttiTermKind kind)
{
  Segments sums = values->spare;

  sums.length = 0;
  for (size_t l = 0, r = 0; l < values->result.length;) {
    const TuttiSegment left = values->result.items[l], right = values->operand.items[r];
    const uint64_t length = MIN (left.length, right.length);
    TuttiTerm *sum = compose (values, kind, left.term, right.term, right.offset - left.offset);

    *tutti_list_push (sums) = (TuttiSegment){ sum, left.offset, length };
    consume (&values->result, &l, length);
    consume (&values->operand, &r, length);
  }
  values->spare = values->result;
  values->result = sums;
}

static void
scatter (TuttiValues *values, int rank, TuttiRange target)
{
  TuttiWalk walk = tutti_walk (target);

  for (size_t i = 0; i < values->result.length;) {
    const TuttiPiece piece = tutti_walk_peek (&walk);
    TuttiSegment segment = values->result.items[i];

    segment.length = MIN (segment.length, piece.length);
    put (values, (TuttiOpSite){ rank, piece.buffer, piece.offset }, segment);
    tutti_walk_advance (&walk, segment.length);
    consume (&values->result, &i, segment.length);
  }
}

gboolean
tutti_values_apply (TuttiValues *values, int rank, const TuttiOp *op, const TuttiOp *send,
                    GError **error)
{
  const uint32_t n_operands = op->n_sources + (send != NULL);

  for (uint32_t i = 0; i < n_operands; i++) {
    Segments *segments = i == 0 ? &values->result : &values->operand;
    if (!(i < op->n_sources ? gather (values, rank, op, i, segments, error)
                            : gather (values, op->peer, send, 0, segments, error)))
      return FALSE;
    if (i > 0)
      accumulate (values, i == 1 ? TUTTI_TERM_SUM : TUTTI_TERM_LONGER_SUM);
  }
  for (size_t i = 0; op->kind == TUTTI_OP_DIVIDE && i < values->result.length; i++) {
    TuttiSegment *segment = &values->result.items[i];
    segment->term = compose (values, TUTTI_TERM_QUOTIENT, segment->term, NULL, 0);
  }
  scatter (values, rank, op->target);
  return TRUE;
}
