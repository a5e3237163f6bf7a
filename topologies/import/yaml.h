/* YAML as libyaml loads it: a graph of nodes, in which an alias is an edge and is never copied. */
#pragma once

#include <glib.h>
#include <yaml.h>

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (yaml_document_t, yaml_document_delete)

/* Loads the one document of @text into @document, which starts as zeros. Refuses, with the line,
 * bad syntax, a second document, and nesting or size past the limits. */
gboolean tutti_yaml_parse (const char *text, yaml_document_t *document, GError **error);

/* Returns: the text of a scalar, or NULL for any other node. */
const char *tutti_yaml_text (const yaml_node_t *node);

int tutti_yaml_line (const yaml_node_t *node);

/* Sets @value to that of @key in @mapping or in what `<<` merges into it, or to NULL. Keys match as
 * names do. Refuses a key that one mapping gives twice. */
gboolean tutti_yaml_member (yaml_document_t *document, const yaml_node_t *mapping, const char *key,
                            const yaml_node_t **value, GError **error);
