#include "sim/workload/readers/chakra-file.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "sim/workload/workload.h"

enum { MAX_JSON_BYTES = 256 << 20, MAX_NAME_BYTES = 64 };

static const char *const number_names[TUTTI_CHAKRA_N_NUMBERS] = {
  "is_cpu_op", "comm_type", "comm_size",   "comm_src",  "comm_dst",
  "comm_tag",  "num_ops",   "tensor_size", "tutti_step"
};

static const char *const fact_names[TUTTI_CHAKRA_N_FACTS] = { "tutti_roles", "tutti_role_stride",
                                                              "tutti_peak_memory",
                                                              "tutti_compiled" };

static TuttiChakraNode *
last_node (const TuttiChakraFile *file)
{
  return &file->nodes.items[file->nodes.length - 1];
}

static char *
keep_text (TuttiChakraFile *file, const char *text)
{
  g_autofree char *valid = g_utf8_make_valid (text, -1);

  return g_string_chunk_insert_const (file->strings, valid);
}

const char *
tutti_chakra_intern (const char *name, size_t length)
{
  g_autofree char *valid =
      length > 0 ? g_utf8_make_valid (name, (gssize) MIN (length, MAX_NAME_BYTES)) : NULL;

  return g_intern_string (valid);
}

TuttiChakraNode *
tutti_chakra_add_node (TuttiChakraFile *file, GError **error)
{
  if (file->nodes.length == TUTTI_MAX_ACTIONS)
    return tutti_refuse_null (error, "there are more than the limit of %d nodes",
                              TUTTI_MAX_ACTIONS);

  TuttiChakraNode *node = tutti_list_push (file->nodes);
  *node = (TuttiChakraNode){ .first_need = file->needs.length };
  for (int i = 0; i < TUTTI_CHAKRA_N_NUMBERS; i++)
    node->numbers[i] = -1;
  return node;
}

void
tutti_chakra_add_need (TuttiChakraFile *file, uint64_t id)
{
  *tutti_list_push (file->needs) = id;
  last_node (file)->n_needs++;
}

static gboolean
names_group (const char *name)
{
  return tutti_names_equal (name, "pg_name") || tutti_names_equal (name, "comm_group");
}

/* PyTorch's group 0 is all ranks, but a comm_group 0 is a group like any other. */
void
tutti_chakra_set_text (TuttiChakraFile *file, const char *name, const char *text)
{
  TuttiChakraNode *node = last_node (file);

  if (tutti_names_equal (name, "pg_name") && *text != '\0')
    node->group = keep_text (file, text);
  else if (names_group (name) && node->group == NULL)
    node->group = keep_text (file, g_str_equal (text, "0") ? "comm_group 0" : text);
}

void
tutti_chakra_set_number (TuttiChakraFile *file, const char *name, int64_t value)
{
  for (int i = 0; i < TUTTI_CHAKRA_N_NUMBERS; i++)
    if (tutti_names_equal (name, number_names[i]))
      last_node (file)->numbers[i] = value;
  for (int i = 0; i < TUTTI_CHAKRA_N_FACTS && last_node (file)->type == TUTTI_CHAKRA_METADATA; i++)
    if (tutti_names_equal (name, fact_names[i]))
      file->facts[i] = value;
  if (names_group (name))
    tutti_chakra_set_list (file, name, &value, 1);
}

static void
set_kernel (TuttiChakraFile *file, gboolean is_attention, const int64_t *sizes, size_t n_sizes)
{
  TuttiChakraKernel *kernel = tutti_list_push (file->kernels);

  *kernel = (TuttiChakraKernel){ is_attention, .n_sizes = n_sizes };
  for (size_t i = 0; i < MIN (n_sizes, TUTTI_CHAKRA_MAX_SIZES); i++)
    kernel->sizes[i] = sizes[i];
  last_node (file)->kernel = file->kernels.length;
}

/* A group that is given as a list is named after it. */
void
tutti_chakra_set_list (TuttiChakraFile *file, const char *name, const int64_t *values,
                       size_t n_values)
{
  for (size_t i = 0; i < n_values && tutti_names_equal (name, "involved_dim"); i++)
    file->limits_dimensions |= values[i] == 0;
  if (tutti_names_equal (name, "tutti_product") || tutti_names_equal (name, "tutti_attention"))
    set_kernel (file, tutti_names_equal (name, "tutti_attention"), values, n_values);
  if (!names_group (name))
    return;

  g_autoptr (GString) text = g_string_new (NULL);
  for (size_t i = 0; i < n_values; i++)
    g_string_append_printf (text, "%s%" G_GINT64_FORMAT, i > 0 ? "," : "", values[i]);
  tutti_chakra_set_text (file, name, text->str);
}

void
tutti_chakra_set_inputs (TuttiChakraFile *file, const char *values)
{
  if (last_node (file)->type == TUTTI_CHAKRA_METADATA)
    g_ptr_array_add (file->metadata, keep_text (file, values));
}

gboolean
tutti_chakra_is_protobuf (const char *path)
{
  return g_regex_match_simple ("\\.et(\\.gz)?$", path, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static TuttiChakraFile *
load_file (const char *path, GError **error)
{
  g_autoptr (TuttiChakraFile) file = g_new0 (TuttiChakraFile, 1);
  g_autofree char *text = NULL;

  file->metadata = g_ptr_array_new ();
  file->strings = g_string_chunk_new (256);
  if (!tutti_chakra_is_protobuf (path) &&
      (text = tutti_file_read_text (path, MAX_JSON_BYTES, error)) == NULL)
    return NULL;
  if (text != NULL ? tutti_chakra_read_json (file, g_strchug (text), error)
                   : tutti_chakra_read_protobuf (file, path, error))
    return g_steal_pointer (&file);
  return tutti_fail_at_null (error, "%s: ", path);
}

GPtrArray *
tutti_chakra_files_load (const GPtrArray *paths, int *stride, GError **error)
{
  g_autoptr (GPtrArray) files =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_chakra_file_free);
  const char *first_path = paths->pdata[0];
  TuttiChakraFile *first = load_file (first_path, error);

  if (first == NULL)
    return NULL;
  g_ptr_array_add (files, first);

  const gboolean has_roles = first->facts[TUTTI_CHAKRA_ROLES] != 0;
  const int64_t n_files = has_roles ? first->facts[TUTTI_CHAKRA_ROLES] : paths->len;
  const int64_t apart = has_roles ? first->facts[TUTTI_CHAKRA_ROLE_STRIDE] : 1;
  if (n_files < 1 || apart < 1 || apart > TUTTI_MAX_DEVICES / n_files)
    return tutti_refuse_null (error, "%s: tutti_roles or tutti_role_stride is out of range",
                              first_path);
  *stride = (int) apart;
  for (guint rank = 1; rank < MAX (paths->len, n_files * apart); rank++) {
    const char *path = rank < paths->len ? paths->pdata[rank] : NULL;
    const gboolean is_wanted = rank % apart == 0 && rank / apart < n_files;
    if (path == NULL && is_wanted)
      return tutti_refuse_null (error, "%s: the file of rank %u is missing", first_path, rank);
    if (path != NULL && !is_wanted)
      return tutti_refuse_null (error, "%s: this is no file of the recording that %s begins", path,
                                first_path);
    if (path != NULL)
      g_ptr_array_add (files, load_file (path, error));
    if (files->pdata[files->len - 1] == NULL)
      return NULL;
  }
  return g_steal_pointer (&files);
}

void
tutti_chakra_file_free (TuttiChakraFile *file)
{
  if (file == NULL)
    return;
  g_free (file->nodes.items);
  g_free (file->needs.items);
  g_free (file->kernels.items);
  g_ptr_array_unref (file->metadata);
  g_string_chunk_free (file->strings);
  g_free (file);
}
