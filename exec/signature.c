#include "exec/signature.h"

#include "base/error.h"

G_STATIC_ASSERT (sizeof (TuttiSignature) == 16 && TUTTI_N_DTYPES <= 16);

static TuttiRedop
redop_of (const TuttiSignature *signature)
{
  return signature->arithmetic >> 4;
}

/* In these a rank knows only its own counts, and chooses its recipe by them. */
static gboolean
is_between_pairs (TuttiOperator op)
{
  return op == TUTTI_ALLTOALLV || op == TUTTI_ALLTOALLVC || op == TUTTI_SENDRECV;
}

/* Where only pairs of ranks share a count, the sizes of their messages are compared instead. */
static uint64_t
common_count (const TuttiCall *call)
{
  if (call->op == TUTTI_ALLGATHERV || call->op == TUTTI_REDUCESCATTERV)
    return tutti_call_bytes (call) / tutti_dtype_size (call->dtype);
  return is_between_pairs (call->op) ? 0 : call->count;
}

TuttiSignature
tutti_signature_of (const TuttiCall *call, uint16_t recipe)
{
  if (call->op == TUTTI_BARRIER)
    return (TuttiSignature){ .op = call->op, .recipe = recipe };
  return (TuttiSignature){
    .count = common_count (call),
    .root = tutti_operator_has_root (call->op) ? call->root : 0,
    .recipe = is_between_pairs (call->op) ? 0 : recipe,
    .op = call->op,
    .arithmetic = call->dtype | (tutti_operator_reduces (call->op) ? call->redop << 4 : 0),
  };
}

gboolean
tutti_signature_is_valid (const TuttiSignature *signature)
{
  return signature->op < TUTTI_N_OPERATORS && tutti_signature_dtype (signature) < TUTTI_N_DTYPES &&
         redop_of (signature) < TUTTI_N_REDOPS && signature->count <= TUTTI_MAX_BYTES;
}

/* Names the first field in which @own differs from @other. Returns: (transfer full): its value. */
static char *
describe_difference (const TuttiSignature *own, const TuttiSignature *other, const char **field)
{
  *field = "operator";
  if (own->op != other->op)
    return g_strdup (tutti_operator_names[own->op]);
  *field = "data type";
  if (tutti_signature_dtype (own) != tutti_signature_dtype (other))
    return g_strdup (tutti_dtype_names[tutti_signature_dtype (own)]);
  *field = "reduction";
  if (redop_of (own) != redop_of (other))
    return g_strdup (tutti_redop_names[redop_of (own)]);
  *field = "count";
  if (own->count != other->count)
    return g_strdup_printf ("%" G_GUINT64_FORMAT, own->count);
  *field = "root";
  if (own->root != other->root)
    return g_strdup_printf ("root %u", own->root);
  *field = "algorithm or its settings";
  return g_strdup_printf ("the recipe %04x", own->recipe);
}

GError *
tutti_signature_mismatch (const TuttiSignature *a, int rank_a, const TuttiSignature *b, int rank_b)
{
  const char *field;
  g_autofree char *value_a = describe_difference (a, b, &field);
  g_autofree char *value_b = describe_difference (b, a, &field);

  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH,
                      "ranks disagree on the %s: rank %d has %s, and rank %d has %s", field, rank_a,
                      value_a, rank_b, value_b);
}
