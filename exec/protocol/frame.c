#include "exec/protocol/frame.h"

#include "algos/schedule/schedule.h"
#include "base/core/error.h"

G_STATIC_ASSERT (sizeof (TuttiFrame) == 48 && G_BYTE_ORDER == G_LITTLE_ENDIAN);

static gboolean
has_valid_sizes (const TuttiFrame *frame)
{
  const size_t element = tutti_dtype_size (frame->signature.dtype);

  if (frame->kind == TUTTI_FRAME_CREDIT)
    return frame->length == 0 && frame->credit <= TUTTI_CREDIT;
  if (frame->size > TUTTI_MAX_BYTES || ((frame->size | frame->length) & (element - 1)) != 0)
    return FALSE;
  if (frame->kind == TUTTI_FRAME_EAGER)
    return frame->length == frame->size && frame->length <= TUTTI_MAX_EAGER;
  return frame->length <= (frame->kind == TUTTI_FRAME_DATA ? TUTTI_MAX_FRAGMENT : 0);
}

gboolean
tutti_frame_parse (const void *bytes, size_t length, TuttiFrame *frame, GError **error)
{
  if (length < sizeof *frame)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message is cut short");
  memcpy (frame, bytes, sizeof *frame);
  if (frame->kind < TUTTI_FRAME_EAGER || frame->kind > TUTTI_FRAME_CREDIT)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message is of the unknown kind %u",
                       frame->kind);
  if (!tutti_signature_is_valid (&frame->signature))
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message belongs to an impossible call");
  if (!has_valid_sizes (frame))
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message has an impossible size");
  return TRUE;
}
