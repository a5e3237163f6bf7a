#include "topologies/import/yaml.h"

#include "base/core/error.h"
#include "base/text/names.h"

#include <string.h>

/* libyaml takes quadratic time in both nesting and anchors. */
enum { MAX_DEPTH = 64, MAX_EVENTS = 10000 };

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_event_t, yaml_event_delete)

static void
open_parser (yaml_parser_t *parser, const char *text)
{
  yaml_parser_initialize (parser);
  yaml_parser_set_input_string (parser, (const unsigned char *) text, strlen (text));
}

static gboolean
refuse_syntax (const yaml_parser_t *parser, GError **error)
{
  const char *problem = parser->problem != NULL ? parser->problem : "out of memory";

  if (parser->error == YAML_READER_ERROR)
    return tutti_refuse (error, "byte %zu: not valid YAML: %s", parser->problem_offset, problem);
  return tutti_refuse (error, "line %zu, column %zu: not valid YAML: %s",
                       parser->problem_mark.line + 1, parser->problem_mark.column + 1, problem);
}

static gboolean
check_limits (const char *text, GError **error)
{
  g_auto (yaml_parser_t) parser = { 0 };
  int depth = 0, n_documents = 0;

  open_parser (&parser, text);
  for (int n_events = 0;; n_events++) {
    g_auto (yaml_event_t) event = { 0 };
    if (!yaml_parser_parse (&parser, &event))
      return refuse_syntax (&parser, error);
    if (event.type == YAML_STREAM_END_EVENT)
      return TRUE;

    const size_t line = event.start_mark.line + 1;
    if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
      depth--;
    if (event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT)
      n_documents += depth++ == 0;
    if (n_documents > 1)
      return tutti_refuse (error, "line %zu: a second document begins; keep one", line);
    if (depth > MAX_DEPTH)
      return tutti_refuse (error, "line %zu: nested more than %d deep", line, MAX_DEPTH);
    if (n_events > MAX_EVENTS)
      return tutti_refuse (error, "line %zu: more than the limit of %d items", line, MAX_EVENTS);
  }
}

gboolean
tutti_yaml_parse (const char *text, yaml_document_t *document, GError **error)
{
  g_auto (yaml_parser_t) parser = { 0 };

  if (!check_limits (text, error))
    return FALSE;
  open_parser (&parser, text);
  return yaml_parser_load (&parser, document) || refuse_syntax (&parser, error);
}

const char *
tutti_yaml_text (const yaml_node_t *node)
{
  return node->type == YAML_SCALAR_NODE ? (const char *) node->data.scalar.value : NULL;
}

int
tutti_yaml_line (const yaml_node_t *node)
{
  return (int) node->start_mark.line + 1;
}

typedef struct {
  yaml_document_t *document;
  const char *key;
  GQueue pending; /* of nodes that are merged in, by falling priority */
  const yaml_node_t *value;
} Search;

static gboolean
search_mapping (Search *search, const yaml_node_t *mapping, GError **error)
{
  for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
       pair < mapping->data.mapping.pairs.top; pair++) {
    const yaml_node_t *key = yaml_document_get_node (search->document, pair->key);
    const char *name = tutti_yaml_text (key);

    if (g_strcmp0 (name, "<<") == 0) {
      g_queue_push_head (&search->pending, yaml_document_get_node (search->document, pair->value));
    } else if (name != NULL && tutti_names_equal (name, search->key)) {
      if (search->value != NULL)
        return tutti_refuse (error, "line %d: %s is given twice", tutti_yaml_line (key),
                             search->key);
      search->value = yaml_document_get_node (search->document, pair->value);
    }
  }
  return TRUE;
}

/* No node is searched twice, so neither cycles nor aliases of aliases cost anything. */
gboolean
tutti_yaml_member (yaml_document_t *document, const yaml_node_t *mapping, const char *key,
                   const yaml_node_t **value, GError **error)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  Search search = { document, key, G_QUEUE_INIT, NULL };
  gboolean is_sound = TRUE;

  for (const yaml_node_t *node = mapping; node != NULL && search.value == NULL;
       node = g_queue_pop_head (&search.pending)) {
    if (!g_hash_table_add (seen, (gpointer) node))
      continue;
    if (node->type == YAML_MAPPING_NODE)
      is_sound = search_mapping (&search, node, error);
    else if (node->type == YAML_SEQUENCE_NODE && node != mapping)
      for (const yaml_node_item_t *item = node->data.sequence.items.top;
           item > node->data.sequence.items.start; item--)
        g_queue_push_head (&search.pending, yaml_document_get_node (document, item[-1]));
  }
  g_queue_clear (&search.pending);
  *value = search.value;
  return is_sound;
}
