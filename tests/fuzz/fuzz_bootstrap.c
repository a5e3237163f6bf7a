#include "exec/bootstrap/launcher.h"
#include "tests/fuzz/fuzz.h"
#include "topologies/import/hostlist.h"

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
  tutti_cards_oversubscribed (&hello.card, 1, 0);
}

static void
try_message (const uint8_t *data, size_t size)
{
  static const TuttiSignature own = { 0 };
  GError *error = NULL;
  TuttiControlMessage message;

  if (!fuzz_verdict (tutti_message_parse (data, size, N_RANKS, &message, &error), &error))
    return;
  g_assert (message.rank >= -1 && message.rank < N_RANKS);
  g_assert (message.peer >= -1 && message.peer < N_RANKS);
  if (message.kind == TUTTI_MESSAGE_WELCOME)
    return;
  check_printable (message.text, sizeof message.text);
  g_error_free (tutti_message_error (&message));
  if (!tutti_signature_equal (&own, &message.signature))
    g_error_free (tutti_signature_mismatch (&own, 0, &message.signature, message.rank));
}

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  g_autofree char *list = fuzz_text (data, size);
  g_autofree char *host = tutti_hostlist_first (list, NULL);

  g_assert (host == NULL || strlen (host) <= size);
  try_hello (data, size);
  try_message (data, size);
  return 0;
}
