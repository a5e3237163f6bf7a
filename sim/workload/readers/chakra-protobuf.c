/* A .et file: a header and then the nodes, each a message after its length. */
#include "base/core/error.h"
#include "sim/workload/readers/chakra-file.h"
#include "sim/workload/readers/readers.h"

#include <chakra.pb-c.h>
#include <errno.h>
#include <zlib.h>

enum { CHUNK = 1 << 16 };

#define CASE(name) TUTTI__ET__ATTRIBUTE__VALUE_##name

static void
read_attribute (TuttiChakraFile *file, const Tutti__Et__Attribute *attribute)
{
  const char *name = attribute->name;

  /* The members of a oneof share their place, so one stands for all of the same C type. */
  switch (attribute->value_case) {
  case CASE (I32):
  case CASE (S32):
  case CASE (SF32):
  case CASE (FLAG):
    tutti_chakra_set_number (file, name, attribute->i32);
    break;
  case CASE (U32):
  case CASE (F32):
    tutti_chakra_set_number (file, name, attribute->u32);
    break;
  case CASE (I64):
  case CASE (U64):
  case CASE (S64):
  case CASE (F64):
  case CASE (SF64):
    tutti_chakra_set_number (file, name, attribute->i64);
    break;
  case CASE (I32_LIST):
  case CASE (I64_LIST):
  case CASE (U32_LIST):
  case CASE (U64_LIST):
  case CASE (FLAG_LIST):
    tutti_chakra_set_list (file, name, attribute->i64_list->values, attribute->i64_list->n_values);
    break;
  case CASE (TEXT):
    tutti_chakra_set_text (file, name, attribute->text);
    break;
  default:
    break;
  }
}

static gboolean
read_node (TuttiChakraFile *file, const Tutti__Et__Node *message, GError **error)
{
  TuttiChakraNode *node = tutti_chakra_add_node (file, error);

  if (node == NULL)
    return FALSE;
  node->id = message->id;
  node->name = tutti_chakra_intern ((const char *) message->name.data, message->name.len);
  node->type = message->type;
  node->microseconds = message->duration_micros;
  for (size_t i = 0; i < message->n_data_deps; i++)
    tutti_chakra_add_need (file, message->data_deps[i]);
  for (size_t i = 0; i < message->n_attributes; i++)
    read_attribute (file, message->attributes[i]);
  if (message->inputs != NULL)
    tutti_chakra_set_inputs (file, message->inputs->values);
  return TRUE;
}

/* protobuf-c has no call for the length, a varint. Returns: NULL if the message is not whole. */
static ProtobufCMessage *
take_message (const ProtobufCMessageDescriptor *kind, const guint8 **at, const guint8 *end)
{
  uint64_t length = 0;

  for (int shift = 0; shift < 64 && *at < end; shift += 7) {
    length |= (uint64_t) (**at & 0x7f) << shift;
    if (*(*at)++ >= 0x80)
      continue;
    if (length > (uint64_t) (end - *at))
      return NULL;
    *at += length;
    return protobuf_c_message_unpack (kind, NULL, length, *at - length);
  }
  return NULL;
}

static gboolean
read_content (const char *path, GByteArray *content, GError **error)
{
  g_autofree guint8 *chunk = g_malloc (CHUNK);
  int status = Z_OK;

  if (g_file_test (path, G_FILE_TEST_EXISTS) && !g_file_test (path, G_FILE_TEST_IS_REGULAR))
    return tutti_refuse (error, "a Chakra trace must be an ordinary file");

  gzFile stream = gzopen (path, "rbe");
  if (stream == NULL)
    return tutti_refuse (error, "cannot read: %s", g_strerror (errno));
  for (int got;
       content->len <= TUTTI_MAX_WORKLOAD_BYTES && (got = gzread (stream, chunk, CHUNK)) > 0;)
    g_byte_array_append (content, chunk, got);
  gzerror (stream, &status);
  gzclose (stream);
  if (content->len > TUTTI_MAX_WORKLOAD_BYTES)
    return tutti_refuse (error, "larger than the limit of 1 GiB");
  if (status != Z_OK)
    return tutti_refuse (error, "cannot read: its compressed data are damaged or cut short");
  return content->len > 0 || tutti_refuse (error, "the file is empty");
}

gboolean
tutti_chakra_read_protobuf (TuttiChakraFile *file, const char *path, GError **error)
{
  g_autoptr (GByteArray) content = g_byte_array_new ();
  gboolean is_read = read_content (path, content, error);
  const guint8 *data = content->data;
  const size_t length = content->len;

  for (const guint8 *at = data; is_read && at < data + length;) {
    const ptrdiff_t start = at - data;
    ProtobufCMessage *message =
        take_message (start == 0 ? &tutti__et__header__descriptor : &tutti__et__node__descriptor,
                      &at, data + length);
    if (message == NULL)
      return tutti_refuse (
          error, "the message at byte %td is cut short, or this is no Chakra trace", start);
    is_read = start == 0 || read_node (file, (const Tutti__Et__Node *) message, error);
    protobuf_c_message_free_unpacked (message, NULL);
  }
  return is_read;
}
