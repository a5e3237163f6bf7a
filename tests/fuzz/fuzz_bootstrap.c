#include "exec/bootstrap/launcher.h"
#include "tests/fuzz/fuzz.h"

#define N_RANKS 8

static void
check_printable (const char *text, size_t size)
{
  g_assert (memchr (text, '\0', size) != NULL);
  for (; *text != '\0'; text++)
    g_assert (g_ascii_isprint (*text));
}

static void
try_hello (const uint8_t *data, size_t size)
{
  GError *error = NULL;
  TuttiHello hello;

  if (!fuzz_verdict (tutti_hello_parse (data, size, &hello, &error), &error))
    return;
  g_assert (hello.rank >= 0 && hello.rank < hello.n_ranks && hello.n_ranks <= TUTTI_MAX_RANKS);
  check_printable (hello.terms, sizeof hello.terms);
  g_free (tutti_address_describe (&hello.card.local));
  g_free (tutti_address_describe (&hello.card.network));
  tutti_cards_crowded (&hello.card, 1, 0);
}

static void
try_notice (const uint8_t *data, size_t size)
{
  static const TuttiSignature own = { 0 };
  GError *error = NULL;
  TuttiNotice notice;

  if (!fuzz_verdict (tutti_notice_parse (data, size, N_RANKS, &notice, &error), &error))
    return;
  g_assert (notice.rank >= -1 && notice.rank < N_RANKS);
  g_assert (notice.peer >= -1 && notice.peer < N_RANKS);
  if (notice.kind == TUTTI_NOTICE_WELCOME)
    return;
  check_printable (notice.text, sizeof notice.text);
  g_error_free (tutti_notice_error (&notice));
  if (!tutti_signature_equal (&own, &notice.signature))
    g_error_free (tutti_signature_mismatch (&own, 0, &notice.signature, notice.rank));
}

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  g_autofree char *list = fuzz_text (data, size);
  g_autofree char *host = tutti_first_listed_host (list);

  g_assert (strlen (host) <= size);
  try_hello (data, size);
  try_notice (data, size);
  return 0;
}
