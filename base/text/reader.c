#include "base/text/reader.h"

#include "base/core/error.h"
#include "base/text/names.h"

#include <inttypes.h>
#include <math.h>

/* The integers that a double tells from their neighbours. */
#define LARGEST_EXACT (0x1p53 - 1)

struct TuttiReader {
  TuttiReader *top;
  const cJSON *object; /* NULL if absent */
  char *path;
  GPtrArray *known; /* the keys asked for */
  gboolean allows_unknown;
  /* The top reader's alone. */
  GPtrArray *readers, *lists;
  char *fault, *missing;
};

static char *
path_of (const TuttiReader *reader, const char *key)
{
  const gboolean both = *reader->path != '\0' && key != NULL;

  return g_strconcat (reader->path, both ? "." : "", key, NULL);
}

void
tutti_reader_refuse (TuttiReader *reader, const char *key, const char *format, ...)
{
  if (reader->top->fault != NULL)
    return;

  va_list arguments;
  va_start (arguments, format);
  g_autofree char *fault = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *path = path_of (reader, key);
  reader->top->fault = g_strconcat (path, *path != '\0' ? ": " : "", fault, NULL);
}

gboolean
tutti_reader_has_fault (const TuttiReader *reader)
{
  return reader->top->fault != NULL;
}

static void
refuse_value (TuttiReader *reader, const char *key, const cJSON *value, const char *expected)
{
  char *text = cJSON_PrintUnformatted (value);
  const gboolean overflowed = cJSON_IsNumber (value) && !isfinite (value->valuedouble);

  tutti_reader_refuse (reader, key, "expected %s, found %.64s", expected,
                       overflowed ? "a number too large to hold" : text);
  cJSON_free (text);
}

static void
reader_free (gpointer data)
{
  TuttiReader *reader = data;

  g_free (reader->path);
  g_ptr_array_unref (reader->known);
  g_free (reader);
}

/* Takes @path. Without a @top, the new reader is one. */
static TuttiReader *
reader_new (TuttiReader *top, const cJSON *json, char *path)
{
  TuttiReader *reader = g_new0 (TuttiReader, 1);

  reader->top = top != NULL ? top : reader;
  reader->path = path;
  reader->known = g_ptr_array_new ();
  if (top == NULL) {
    reader->readers = g_ptr_array_new_with_free_func (reader_free);
    reader->lists = g_ptr_array_new_with_free_func (g_free);
  }
  g_ptr_array_add (reader->top->readers, reader);
  if (cJSON_IsObject (json))
    reader->object = json;
  else if (json != NULL)
    refuse_value (reader, NULL, json, "an object in { }");
  return reader;
}

TuttiReader *
tutti_reader_new (const cJSON *json)
{
  return reader_new (NULL, json, g_strdup (""));
}

void
tutti_reader_free (TuttiReader *top)
{
  g_free (top->fault);
  g_free (top->missing);
  g_ptr_array_unref (top->lists);
  g_ptr_array_unref (top->readers);
}

static void
refuse_unknown_keys (TuttiReader *reader)
{
  const cJSON *member;

  g_ptr_array_add (reader->known, NULL);
  cJSON_ArrayForEach (member, reader->object) {
    g_autoptr (GError) error = NULL;
    if (reader->top->fault == NULL && tutti_names_find ((const char **) reader->known->pdata,
                                                        member->string, "key", &error) < 0) {
      g_autofree char *key =
          g_utf8_substring (member->string, 0, MIN (g_utf8_strlen (member->string, -1), 64));
      tutti_reader_refuse (reader, key, "%s", error->message);
    }
  }
  g_ptr_array_remove_index (reader->known, reader->known->len - 1);
}

gboolean
tutti_reader_finish (TuttiReader *top, GError **error)
{
  for (guint i = 0; i < top->readers->len; i++) {
    TuttiReader *reader = top->readers->pdata[i];
    if (!reader->allows_unknown)
      refuse_unknown_keys (reader);
  }
  const char *fault = top->fault != NULL ? top->fault : top->missing;
  return fault == NULL || tutti_refuse (error, "%s", fault);
}

void
tutti_reader_allow_unknown (TuttiReader *reader)
{
  reader->allows_unknown = TRUE;
}

const cJSON *
tutti_field_json (TuttiReader *reader, const char *key)
{
  const cJSON *value = tutti_json_member (reader->object, key);

  if (!g_ptr_array_find_with_equal_func (reader->known, key, g_str_equal, NULL))
    g_ptr_array_add (reader->known, (gpointer) key);
  if (value == NULL)
    return NULL;
  for (const cJSON *later = value->next; later != NULL; later = later->next)
    if (tutti_names_equal (later->string, key))
      tutti_reader_refuse (reader, key, "given twice, as \"%.64s\" and \"%.64s\"", value->string,
                           later->string);
  return cJSON_IsNull (value) ? NULL : value;
}

const char *
tutti_reader_require (TuttiReader *reader, const char *key, const char *example)
{
  if (tutti_field_json (reader, key) == NULL && reader->top->missing == NULL) {
    g_autofree char *path = path_of (reader, key);
    reader->top->missing = example != NULL
                               ? g_strdup_printf ("%s: missing; add \"%s\": %s", path, key, example)
                               : g_strdup_printf ("%s: missing", path);
  }
  return key;
}

TuttiReader *
tutti_field_object (TuttiReader *reader, const char *key)
{
  return reader_new (reader->top, tutti_field_json (reader, key), path_of (reader, key));
}

/* Returns: the value of @key if it passes @test. */
static const cJSON *
read_typed (TuttiReader *reader, const char *key, cJSON_bool (*test) (const cJSON *),
            const char *expected)
{
  const cJSON *value = tutti_field_json (reader, key);

  if (value == NULL || test (value))
    return value;
  refuse_value (reader, key, value, expected);
  return NULL;
}

TuttiReader **
tutti_field_objects (TuttiReader *reader, const char *key)
{
  const cJSON *array = read_typed (reader, key, cJSON_IsArray, "a list in [ ]"), *element;
  g_autofree char *path = path_of (reader, key);

  /* Only the first fault is reported, so a file full of them need not be read to its end. A missing
   * key yields to a faulty value, but only to one that comes soon. */
  if (reader->top->fault != NULL ||
      (reader->top->missing != NULL && reader->top->readers->len > TUTTI_MAX_JSON_ITEMS))
    array = NULL;

  TuttiReader **list = g_new0 (TuttiReader *, cJSON_GetArraySize (array) + 1);
  int i = 0;

  g_ptr_array_add (reader->top->lists, (gpointer) list);
  cJSON_ArrayForEach (element, array) {
    list[i] = reader_new (reader->top, element, g_strdup_printf ("%s[%d]", path, i));
    i++;
  }
  return list;
}

gboolean
tutti_json_integer (const cJSON *value, gint64 *integer)
{
  if (cJSON_IsString (value))
    return g_ascii_string_to_signed (value->valuestring, 10, G_MININT64, G_MAXINT64, integer, NULL);
  if (!cJSON_IsNumber (value) || !(fabs (value->valuedouble) <= LARGEST_EXACT))
    return FALSE;
  *integer = (gint64) value->valuedouble;
  return (double) *integer == value->valuedouble;
}

int64_t
tutti_field_integer (TuttiReader *reader, const char *key, int64_t least, int64_t most,
                     int64_t fallback)
{
  const cJSON *value = tutti_field_json (reader, key);
  gint64 integer = 0;

  if (value == NULL)
    return fallback;
  if (tutti_json_integer (value, &integer) && integer >= least && integer <= most)
    return integer;

  g_autofree char *expected =
      least == most ? g_strdup_printf ("%" PRId64, least)
                    : g_strdup_printf ("a whole number from %" PRId64 " to %" PRId64, least, most);
  refuse_value (reader, key, value, expected);
  return fallback;
}

int
tutti_field_integers (TuttiReader *reader, const char *key, int least, int most, int *integers,
                      int room)
{
  const cJSON *list = read_typed (reader, key, cJSON_IsArray, "a list in [ ]"), *element;
  gint64 integer = 0;
  int count = 0;

  cJSON_ArrayForEach (element, list) {
    if (count == room || !tutti_json_integer (element, &integer) || integer < least ||
        integer > most)
      break;
    integers[count++] = (int) integer;
  }
  if (list == NULL || (element == NULL && count > 0))
    return count;

  g_autofree char *expected =
      g_strdup_printf ("1 to %d whole numbers from %d to %d", room, least, most);
  refuse_value (reader, key, list, expected);
  return 0;
}

double
tutti_field_number (TuttiReader *reader, const char *key, double least, double most,
                    double fallback)
{
  const cJSON *value = tutti_field_json (reader, key);

  if (value == NULL)
    return fallback;

  g_autoptr (cJSON) unquoted =
      cJSON_IsString (value) ? tutti_json_parse (value->valuestring, NULL) : NULL;
  const double number = cJSON_GetNumberValue (unquoted != NULL ? unquoted : value);
  if (number >= least && number <= most)
    return number;

  g_autofree char *expected = g_strdup_printf ("a number from %g to %g", least, most);
  refuse_value (reader, key, value, expected);
  return fallback;
}

double
tutti_field_quantity (TuttiReader *reader, const char *key, TuttiUnit unit, double fallback)
{
  const cJSON *value = tutti_field_json (reader, key);
  g_autoptr (GError) error = NULL;
  double quantity = fallback;

  if (value == NULL)
    return fallback;

  /* A bare number gets the same advice with or without quotes. */
  char *printed = cJSON_IsNumber (value) ? cJSON_PrintUnformatted (value) : NULL;
  const char *text = printed != NULL ? printed : cJSON_GetStringValue (value);
  if (text == NULL)
    refuse_value (reader, key, value, "a number and a unit in quotes");
  else if (!tutti_quantity_parse (text, unit, &quantity, &error))
    tutti_reader_refuse (reader, key, "%s", error->message);
  cJSON_free (printed);
  return quantity;
}

uint64_t
tutti_field_size (TuttiReader *reader, const char *key, uint64_t fallback)
{
  const char *text = cJSON_GetStringValue (tutti_field_json (reader, key));
  g_autoptr (GError) error = NULL;
  uint64_t bytes = fallback;

  if (text == NULL)
    return tutti_field_integer (reader, key, 0, (int64_t) LARGEST_EXACT, (int64_t) fallback);
  if (!tutti_size_parse (text, &bytes, &error))
    tutti_reader_refuse (reader, key, "%s", error->message);
  return bytes;
}

gboolean
tutti_field_flag (TuttiReader *reader, const char *key, gboolean fallback)
{
  const cJSON *value = read_typed (reader, key, cJSON_IsBool, "true or false");

  return value != NULL ? cJSON_IsTrue (value) : fallback;
}

const char *
tutti_field_text (TuttiReader *reader, const char *key, const char *fallback)
{
  const cJSON *value = read_typed (reader, key, cJSON_IsString, "text in quotes");

  return value != NULL ? value->valuestring : fallback;
}

int
tutti_field_choice (TuttiReader *reader, const char *key, const char *const *names, int fallback)
{
  g_autofree char *text = g_strdup (tutti_field_text (reader, key, NULL));
  g_autoptr (GError) error = NULL;
  const int index =
      text != NULL ? tutti_names_find (names, g_strstrip (text), "value", &error) : fallback;

  if (error == NULL)
    return index;
  tutti_reader_refuse (reader, key, "%s", error->message);
  return fallback;
}
