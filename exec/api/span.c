#include "exec/api/span.h"

TuttiSpan *
tutti_spans_holding (GSList *spans, const void *start, size_t bytes)
{
  for (; spans != NULL; spans = spans->next)
    if (tutti_span_holds (spans->data, start, bytes))
      return spans->data;
  return NULL;
}

TuttiSpan *
tutti_spans_meeting (GSList *spans, const void *start, size_t bytes)
{
  const TuttiSpan asked = { (char *) start, bytes, NULL };

  for (; spans != NULL; spans = spans->next) {
    TuttiSpan *span = spans->data;
    if (tutti_span_holds (span, start, 1) || tutti_span_holds (&asked, span->start, 1))
      return span;
  }
  return NULL;
}

TuttiSpan *
tutti_spans_starting (GSList *spans, const void *start)
{
  TuttiSpan *span = tutti_spans_holding (spans, start, 1);

  return span != NULL && span->start == start ? span : NULL;
}

void
tutti_spans_add (GSList **spans, TuttiSpan span)
{
  *spans = g_slist_prepend (*spans, g_memdup2 (&span, sizeof span));
}

void
tutti_spans_remove (GSList **spans, TuttiSpan *span)
{
  *spans = g_slist_remove (*spans, span);
  g_free (span);
}
