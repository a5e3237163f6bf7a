/* The file is protobuf messages, each after its length. A dozen fields matter, so they are picked
 * out of the wire format here, with no generated code. */
#include "sim/readers/chakra-file.h"

#include "base/error.h"
#include "sim/readers/readers.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

enum { CHUNK = 1 << 16, LONGEST_VARINT = 10 };
enum { VARINT = 0, FIXED64 = 1, LENGTH = 2, FIXED32 = 5 };
enum {
  NODE_ID = 1,
  NODE_TYPE = 3,
  NODE_DATA_DEPS = 5,
  NODE_DURATION = 7,
  NODE_INPUTS = 8,
  NODE_ATTRIBUTE = 10
};
enum {
  NAME = 1,
  FIRST_INTEGER = 7,
  SINT32 = 15,
  SINT64 = 17,
  SFIXED32 = 23,
  BOOL = 27,
  STRING = 29
};

static const char *const number_names[TUTTI_CHAKRA_N_NUMBERS] = {
  "is_cpu_op", "comm_type", "comm_size", "comm_src", "comm_dst", "comm_tag", "num_ops"
};

typedef struct {
  const guint8 *at, *end;
  gboolean *is_broken;
} Bytes;

typedef struct {
  uint64_t number, wire_type, value;
  Bytes bytes; /* empty unless it has a length */
} Field;

static gboolean
has_more (const Bytes *bytes)
{
  return bytes->at < bytes->end && !*bytes->is_broken;
}

static uint64_t
take_varint (Bytes *bytes)
{
  uint64_t value = 0;

  for (int i = 0; i < LONGEST_VARINT && bytes->at < bytes->end; i++) {
    value |= (uint64_t) (*bytes->at & 0x7f) << 7 * i;
    if (*bytes->at++ < 0x80)
      return value;
  }
  *bytes->is_broken = TRUE;
  return 0;
}

static Bytes
take_bytes (Bytes *bytes, uint64_t length)
{
  const guint8 *start = bytes->at;

  if (length <= (uint64_t) (bytes->end - start))
    bytes->at += length;
  else
    *bytes->is_broken = TRUE;
  return (Bytes){ start, bytes->at, bytes->is_broken };
}

static Field
take_field (Bytes *message)
{
  const uint64_t key = take_varint (message);
  Field field = { key >> 3, key & 7, 0, take_bytes (message, 0) };

  if (field.wire_type == VARINT) {
    field.value = take_varint (message);
  } else if (field.wire_type == LENGTH) {
    field.bytes = take_bytes (message, take_varint (message));
  } else if (field.wire_type == FIXED64 || field.wire_type == FIXED32) {
    const Bytes digits = take_bytes (message, field.wire_type == FIXED64 ? 8 : 4);
    for (const guint8 *digit = digits.end; digit > digits.at;)
      field.value = field.value << 8 | *--digit;
  } else {
    *message->is_broken = TRUE;
  }
  *message->is_broken |= field.number == 0;
  return field;
}

static gboolean
spells (Bytes bytes, const char *text)
{
  return (size_t) (bytes.end - bytes.at) == strlen (text) &&
         memcmp (bytes.at, text, strlen (text)) == 0;
}

static char *
keep_text (TuttiChakraFile *file, Bytes bytes)
{
  g_autofree char *text = g_utf8_make_valid ((const char *) bytes.at, bytes.end - bytes.at);

  return g_string_chunk_insert_const (file->strings, text);
}

/* Writers differ in the integer type that they choose. */
static int64_t
integer_of (const Field *field)
{
  if (field->number == SINT32 || field->number == SINT64)
    return (int64_t) (field->value >> 1) ^ -(int64_t) (field->value & 1);
  return field->number == SFIXED32 ? (int32_t) field->value : (int64_t) field->value;
}

static void
read_attribute (TuttiChakraFile *file, Bytes message, TuttiChakraNode *node)
{
  Field name = { .bytes = take_bytes (&message, 0) }, value = name;

  while (has_more (&message)) {
    const Field field = take_field (&message);
    if (field.number == NAME)
      name = field;
    else if (field.number >= FIRST_INTEGER)
      value = field;
  }

  const gboolean is_integer =
      value.number >= FIRST_INTEGER && value.number <= BOOL && value.wire_type != LENGTH;
  for (int i = 0; is_integer && i < TUTTI_CHAKRA_N_NUMBERS; i++)
    if (spells (name.bytes, number_names[i]))
      node->numbers[i] = integer_of (&value);
  if (spells (name.bytes, "pg_name") && is_integer) {
    g_autofree char *numeral = g_strdup_printf ("%" G_GINT64_FORMAT, integer_of (&value));
    node->group = g_string_chunk_insert_const (file->strings, numeral);
  } else if (spells (name.bytes, "pg_name") && value.number == STRING) {
    node->group = keep_text (file, value.bytes);
  }
}

static void
read_needs (TuttiChakraFile *file, Field field)
{
  if (field.wire_type == VARINT)
    *tutti_list_push (file->needs) = field.value;
  while (has_more (&field.bytes))
    *tutti_list_push (file->needs) = take_varint (&field.bytes);
}

static void
read_node (TuttiChakraFile *file, Bytes message)
{
  TuttiChakraNode node = { .first_need = file->needs.length };
  Bytes inputs = take_bytes (&message, 0);

  for (int i = 0; i < TUTTI_CHAKRA_N_NUMBERS; i++)
    node.numbers[i] = -1;
  while (has_more (&message)) {
    const Field field = take_field (&message);
    if (field.number == NODE_ID)
      node.id = field.value;
    else if (field.number == NODE_TYPE)
      node.type = field.value;
    else if (field.number == NODE_DATA_DEPS)
      read_needs (file, field);
    else if (field.number == NODE_DURATION)
      node.microseconds = field.value;
    else if (field.number == NODE_INPUTS)
      inputs = field.bytes;
    else if (field.number == NODE_ATTRIBUTE)
      read_attribute (file, field.bytes, &node);
  }
  while (node.type == TUTTI_CHAKRA_METADATA && has_more (&inputs)) {
    const Field field = take_field (&inputs);
    if (field.number == NAME)
      g_ptr_array_add (file->metadata, keep_text (file, field.bytes));
  }
  node.n_needs = file->needs.length - node.first_need;
  *tutti_list_push (file->nodes) = node;
}

static gboolean
read_messages (TuttiChakraFile *file, const GByteArray *content, GError **error)
{
  gboolean is_broken = FALSE;
  Bytes rest = { content->data, content->data + content->len, &is_broken };
  const guint8 *start = rest.at;

  for (Bytes header = take_bytes (&rest, take_varint (&rest)); has_more (&header);)
    take_field (&header);
  while (has_more (&rest) && file->nodes.length <= TUTTI_MAX_ACTIONS) {
    start = rest.at;
    read_node (file, take_bytes (&rest, take_varint (&rest)));
  }
  if (is_broken)
    return tutti_refuse (error, "the message at byte %td is cut short, or this is no Chakra trace",
                         start - content->data);
  if (file->nodes.length > TUTTI_MAX_ACTIONS)
    return tutti_refuse (error, "there are more than the limit of %d nodes", TUTTI_MAX_ACTIONS);
  return TRUE;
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

TuttiChakraFile *
tutti_chakra_file_load (const char *path, GError **error)
{
  g_autoptr (TuttiChakraFile) file = g_new0 (TuttiChakraFile, 1);
  g_autoptr (GByteArray) content = g_byte_array_new ();

  file->metadata = g_ptr_array_new ();
  file->strings = g_string_chunk_new (256);
  if (read_content (path, content, error) && read_messages (file, content, error))
    return g_steal_pointer (&file);
  g_prefix_error (error, "%s: ", path);
  return NULL;
}

void
tutti_chakra_file_free (TuttiChakraFile *file)
{
  if (file == NULL)
    return;
  g_free (file->nodes.items);
  g_free (file->needs.items);
  g_ptr_array_unref (file->metadata);
  g_string_chunk_free (file->strings);
  g_free (file);
}
