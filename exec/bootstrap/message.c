#include "exec/bootstrap/message.h"

#include "base/core/error.h"
#include "exec/protocol/frame.h"

#define MAX_NAMED 8

void
tutti_token_digest (const char *token, uint8_t secret[TUTTI_SECRET_BYTES])
{
  g_autoptr (GChecksum) checksum = g_checksum_new (G_CHECKSUM_SHA256);
  gsize length = TUTTI_SECRET_BYTES;

  g_checksum_update (checksum, (const guchar *) "tutti job ", -1);
  g_checksum_update (checksum, (const guchar *) (token != NULL ? token : ""), -1);
  g_checksum_get_digest (checksum, secret, &length);
}

void
tutti_make_printable (char *text, size_t size)
{
  text[size - 1] = '\0';
  for (; *text != '\0'; text++)
    if (!g_ascii_isprint (*text))
      *text = '?';
}

gboolean
tutti_hello_parse (const void *bytes, size_t length, TuttiHello *hello, GError **error)
{
  if (length < sizeof *hello)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a handshake is cut short");
  memcpy (hello, bytes, sizeof *hello);
  tutti_make_printable (hello->terms, sizeof hello->terms);
  if (hello->version != TUTTI_PROTOCOL_VERSION)
    return tutti_fail (error, TUTTI_ERROR_MISMATCH,
                       "rank %d speaks version %u of the protocol, and the root version %d",
                       hello->rank, hello->version, TUTTI_PROTOCOL_VERSION);
  if (hello->n_ranks > TUTTI_MAX_RANKS || hello->rank < 0 || hello->rank >= hello->n_ranks)
    return tutti_refuse (error, "there is no rank %d of %d; a job has 1 to %d ranks", hello->rank,
                         hello->n_ranks, TUTTI_MAX_RANKS);
  return tutti_card_is_valid (&hello->card) ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "rank %d gives an impossible address", hello->rank);
}

gboolean
tutti_message_parse (const void *bytes, size_t length, int n_ranks, TuttiControlMessage *message,
                     GError **error)
{
  if (length < sizeof *message)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a control message is cut short");
  memcpy (message, bytes, sizeof *message);

  const gboolean may_lack_rank =
      message->kind <= TUTTI_MESSAGE_LEFT && message->kind != TUTTI_MESSAGE_LOST;
  if (message->kind < TUTTI_MESSAGE_WELCOME || message->kind > TUTTI_MESSAGE_PRESENT ||
      message->rank < (may_lack_rank ? -1 : 0) || message->rank >= n_ranks || message->peer < -1 ||
      message->peer >= n_ranks || message->code > TUTTI_ERROR_MISMATCH ||
      !tutti_signature_is_valid (&message->signature))
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a control message is malformed");
  if (message->kind != TUTTI_MESSAGE_WELCOME)
    tutti_make_printable (message->text, sizeof message->text);
  return TRUE;
}

TuttiControlMessage
tutti_message_of_error (TuttiControlMessageKind kind, const GError *error)
{
  TuttiControlMessage message = { .kind = kind, .rank = -1 };

  message.code = error->domain == TUTTI_ERROR ? error->code : TUTTI_ERROR_SYSTEM;
  g_strlcpy (message.text, error->message, sizeof message.text);
  return message;
}

GError *
tutti_message_error (const TuttiControlMessage *message)
{
  return g_error_new_literal (TUTTI_ERROR, (int) message->code, message->text);
}

void
tutti_ranks_describe (const GArray *ranks, GString *text)
{
  const guint named = MIN (ranks->len, MAX_NAMED);

  g_string_append (text, ranks->len == 1 ? "rank " : "ranks ");
  for (guint i = 0; i < named; i++) {
    if (i > 0)
      g_string_append (text, i + 1 == ranks->len ? " and " : ", ");
    g_string_append_printf (text, "%d", g_array_index (ranks, int, i));
  }
  if (named < ranks->len)
    g_string_append_printf (text, " and %u more", ranks->len - named);
}
