/* Reads typed fields from a JSON object, one line a field and with no checks in between:
 *
 *   g_autoptr (TuttiReader) top = tutti_reader_new (json);
 *   nodes = tutti_field_integer (top, "nodes", 1, 4096, 1);
 *   TuttiReader *nic = tutti_field_object (top, "nic");
 *   rate = tutti_field_quantity (nic, "rate", TUTTI_BYTES_PER_SECOND, 0);
 *   return tutti_reader_finish (top, error);
 *
 * A field that is absent, null or faulty gives its @fallback. The first fault is kept, with its
 * key's path, and a key that nothing asked for is a fault. Keys match in any letter case and with
 * any separators; they are borrowed, like the JSON. Numbers may be written in quotes. */
#pragma once

#include "base/text/json.h"
#include "base/text/units.h"

typedef struct TuttiReader TuttiReader;

TuttiReader *tutti_reader_new (const cJSON *json);

/* Frees the readers that came from @top too. */
void tutti_reader_free (TuttiReader *top);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiReader, tutti_reader_free)

/* Reports a faulty value, else an unknown key, else a missing one: a mistyped key is both. */
gboolean tutti_reader_finish (TuttiReader *top, GError **error);

/* Records a fault of @key, or of the object itself if that is NULL. */
void tutti_reader_refuse (TuttiReader *reader, const char *key, const char *format, ...)
    G_GNUC_PRINTF (3, 4);

/* Returns: whether a fault other than a missing or unknown key has been recorded. */
gboolean tutti_reader_has_fault (const TuttiReader *reader);

/* Records that @key is missing, if it is. @example, or NULL, is a value to suggest.
 * Returns: @key, so that the call can stand in a read. */
const char *tutti_reader_require (TuttiReader *reader, const char *key, const char *example);

/* Lets this object hold keys that nothing asks for, as other programs' files do. */
void tutti_reader_allow_unknown (TuttiReader *reader);

/* Returns: the value as it is, or NULL. */
const cJSON *tutti_field_json (TuttiReader *reader, const char *key);

/* Returns: (transfer none): never NULL; an absent object reads as an empty one. */
TuttiReader *tutti_field_object (TuttiReader *reader, const char *key);

/* Returns: (transfer none): a reader for each object of an array, then NULL. Never NULL itself.
 * Once a fault is recorded, every list reads as empty. */
TuttiReader **tutti_field_objects (TuttiReader *reader, const char *key);

int64_t tutti_field_integer (TuttiReader *reader, const char *key, int64_t least, int64_t most,
                             int64_t fallback);

/* A list of one to @room integers. Returns: how many; 0 if it is absent or faulty. */
int tutti_field_integers (TuttiReader *reader, const char *key, int least, int most, int *integers,
                          int room);

double tutti_field_number (TuttiReader *reader, const char *key, double least, double most,
                           double fallback);
double tutti_field_quantity (TuttiReader *reader, const char *key, TuttiUnit unit, double fallback);

/* A number of bytes, or text such as "64 MiB". */
uint64_t tutti_field_size (TuttiReader *reader, const char *key, uint64_t fallback);

gboolean tutti_field_flag (TuttiReader *reader, const char *key, gboolean fallback);
const char *tutti_field_text (TuttiReader *reader, const char *key, const char *fallback);

/* Returns: the index in the NULL-terminated @names. */
int tutti_field_choice (TuttiReader *reader, const char *key, const char *const *names,
                        int fallback);

/* Returns: whether @value, which may be NULL, is a whole number, in quotes or not. */
gboolean tutti_json_integer (const cJSON *value, gint64 *integer);
