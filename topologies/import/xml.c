#include "topologies/import/xml.h"

#include "base/core/error.h"

#include <string.h>

enum { MAX_BYTES = 8 << 20 };

xmlDoc *
tutti_xml_parse (const char *text, GError **error)
{
  const int options = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING |
                      XML_PARSE_IGNORE_ENC | XML_PARSE_BIG_LINES;

  if (strlen (text) > MAX_BYTES)
    return tutti_refuse_null (error, "larger than the limit of 8 MiB for a topology in XML");
  if (strstr (text, "<!ENTITY") != NULL)
    return tutti_refuse_null (error, "a topology file declares no entities; remove its DOCTYPE");

  g_autoptr (xmlDoc) document = xmlReadMemory (text, (int) strlen (text), NULL, "UTF-8", options);
  if (xmlDocGetRootElement (document) != NULL)
    return g_steal_pointer (&document);

  const xmlError *fault = xmlGetLastError ();
  g_autofree char *why = g_strdup (fault != NULL ? fault->message : "");
  return tutti_refuse_null (error, "line %d: not well-formed XML: %s",
                            fault != NULL ? fault->line : 1,
                            g_strchomp (g_strdelimit (why, "\n", ' ')));
}

gboolean
tutti_xml_is (const xmlNode *node, const char *name)
{
  return node->type == XML_ELEMENT_NODE && xmlStrcasecmp (node->name, (const xmlChar *) name) == 0;
}

const char *
tutti_xml_attribute (const xmlNode *node, const char *name)
{
  for (const xmlAttr *each = node->properties; each != NULL; each = each->next)
    if (xmlStrcasecmp (each->name, (const xmlChar *) name) == 0 && each->children != NULL &&
        each->children->content != NULL)
      return (const char *) each->children->content;
  return "";
}
