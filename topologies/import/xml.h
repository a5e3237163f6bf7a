/* What the readers of XML share. */
#pragma once

#include <glib.h>
#include <libxml/parser.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC (xmlDoc, xmlFreeDoc)

/* Loads nothing that the text refers to. Returns: a document with a root, or NULL. */
xmlDoc *tutti_xml_parse (const char *text, GError **error);

gboolean tutti_xml_is (const xmlNode *node, const char *name);

/* Returns: "" if it is absent. */
const char *tutti_xml_attribute (const xmlNode *node, const char *name);
