#include "exec/protocol/signature.h"

#include "base/core/error.h"

G_STATIC_ASSERT (sizeof (TuttiSignature) == 16 && TUTTI_N_DTYPES <= 16 && TUTTI_N_OPERATORS <= 16);

static const char *
type_name (const TuttiSignature *signature)
{
  static const char *const float8_names[] = { NULL, "hif8", "fp8e4m3", "fp8e5m2", "fp8e8m0" };

  return signature->float8 != TUTTI_NO_FLOAT8 ? float8_names[signature->float8]
                                              : tutti_dtype_names[signature->dtype];
}

/* Where only pairs of ranks share a count, the sizes of their messages are compared instead. */
static uint64_t
common_count (const TuttiCall *call)
{
  if (call->op == TUTTI_ALLGATHERV || call->op == TUTTI_REDUCESCATTERV)
    return tutti_call_bytes (call) / tutti_dtype_size (call->dtype);
  return tutti_operator_hides_size (call->op) ? 0 : call->count;
}

TuttiSignature
tutti_signature_of (const TuttiCall *call, uint16_t recipe)
{
  if (call->op == TUTTI_BARRIER)
    return (TuttiSignature){ .op = call->op, .recipe = recipe };
  return (TuttiSignature){
    .count = common_count (call),
    .root = tutti_operator_has_root (call->op) ? call->root : 0,
    .recipe = tutti_operator_hides_size (call->op) ? 0 : recipe,
    .op = call->op,
    .dtype = call->dtype,
    .redop = tutti_operator_reduces (call->op) ? call->redop : 0,
  };
}

gboolean
tutti_signature_is_valid (const TuttiSignature *signature)
{
  return signature->op < TUTTI_N_OPERATORS && signature->dtype < TUTTI_N_DTYPES &&
         signature->float8 < TUTTI_N_FLOAT8 && signature->redop < TUTTI_N_REDOPS &&
         signature->count <= TUTTI_MAX_BYTES;
}

/* Names the first field in which @own differs from @other. Returns: (transfer full): its value. */
static char *
describe_difference (const TuttiSignature *own, const TuttiSignature *other, const char **field)
{
  *field = "number of earlier calls that were empty or refused";
  if (own->n_skipped != other->n_skipped)
    return g_strdup_printf ("%u", (unsigned) own->n_skipped);
  *field = "operator";
  if (own->op != other->op)
    return g_strdup (tutti_operator_names[own->op]);
  *field = "data type";
  if (own->dtype != other->dtype || own->float8 != other->float8)
    return g_strdup (type_name (own));
  *field = "reduction";
  if (own->redop != other->redop)
    return g_strdup (tutti_redop_names[own->redop]);
  *field = "count";
  if (own->count != other->count)
    return g_strdup_printf ("%" G_GUINT64_FORMAT, (uint64_t) own->count);
  *field = "root";
  if (own->root != other->root)
    return g_strdup_printf ("root %u", (unsigned) own->root);
  *field = "algorithm or its settings";
  return g_strdup_printf ("the recipe %04x", (unsigned) own->recipe);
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
