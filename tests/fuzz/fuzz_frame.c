#include "exec/protocol/frame.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  GError *error = NULL;
  TuttiFrame frame, other;

  if (!fuzz_verdict (tutti_frame_parse (data, size, &frame, &error), &error))
    return 0;
  g_assert (frame.length <= TUTTI_MAX_FRAGMENT);
  g_assert (frame.kind != TUTTI_FRAME_EAGER || frame.length <= TUTTI_MAX_EAGER);
  g_assert (frame.length % tutti_dtype_size (frame.signature.dtype) == 0);

  /* The message about two calls that differ looks up names by the numbers in their frames. */
  if (tutti_frame_parse (data + sizeof frame, size - sizeof frame, &other, NULL) &&
      !tutti_signature_equal (&frame.signature, &other.signature))
    g_error_free (tutti_signature_mismatch (&frame.signature, 0, &other.signature, 1));
  return 0;
}
