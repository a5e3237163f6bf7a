#include "cli/output/picture.h"

void
tutti_put_text (TuttiPicture *picture, const char *class, double x, double y, const char *format,
                ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *valid = g_utf8_make_valid (text, -1);
  for (char *c = valid; *c != '\0'; c++)
    *c = g_ascii_iscntrl (*c) ? ' ' : *c;
  g_autofree char *escaped = g_markup_escape_text (valid, -1);
  g_string_append_printf (picture->boxes, "<text class='%s' x='%.1f' y='%.1f'>%s</text>\n", class,
                          x, y, escaped);
}

void
tutti_put_box (TuttiPicture *picture, const char *class, double x, double y, double width,
               const char *name, int number)
{
  g_string_append_printf (
      picture->boxes, "<rect class='%s' x='%.1f' y='%.1f' width='%.1f' height='%d' rx='4'/>\n",
      class, x - width / 2, y - TUTTI_PICTURE_BOX / 2.0, width, TUTTI_PICTURE_BOX);
  if (number < 0)
    tutti_put_text (picture, "name", x, y + 4, "%s", name);
  else
    tutti_put_text (picture, "name", x, y + 4, "%s%s%d", width > 60 ? name : "",
                    width > 60 ? " " : "", number);
}
