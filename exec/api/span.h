/* Stretches of addresses that do not overlap. The lists are short, and not on any call's path. */
#pragma once

#include <glib.h>

typedef struct {
  char *start;
  size_t bytes;
  const void *tag;
} TuttiSpan;

static inline gboolean
tutti_span_holds (const TuttiSpan *span, const void *start, size_t bytes)
{
  const guintptr skipped = (guintptr) start - (guintptr) span->start;

  return skipped < span->bytes && bytes <= span->bytes - skipped;
}

/* These three return a member of @spans, or NULL. */
TuttiSpan *tutti_spans_holding (GSList *spans, const void *start, size_t bytes);
TuttiSpan *tutti_spans_meeting (GSList *spans, const void *start, size_t bytes);
TuttiSpan *tutti_spans_starting (GSList *spans, const void *start);

void tutti_spans_add (GSList **spans, TuttiSpan span);
void tutti_spans_remove (GSList **spans, TuttiSpan *span);
