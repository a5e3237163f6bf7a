/* Fields go back one at a time, since of two that the measurements cannot tell apart, one is
 * determined as soon as the other is fixed. */
#include "sim/calibrate/determined.h"

#include <string.h>

/* A field is determined if the measurements narrow its prior to this share, */
#define NARROWED 0.7
/* or if they put it this many of its remaining standard deviations from the prior. */
#define SIGNIFICANT 1.0
/* A field that they see only through one method must be this far from it. */
#define COMPELLING 2.5
/* Fields whose effects on the measurements correlate this well cannot be told apart. */
#define ALIKE 0.98

static gboolean
is_within (const TuttiFit *fit, int field, double deviations)
{
  return fabs (fit->guess.steps[field]) < deviations * sqrt (fit->covariance[field][field]);
}

/* The other steps make up for it, as far as the fit is linear. */
static void
keep (TuttiFit *fit, int n_fields, int field)
{
  const double variance = fit->covariance[field][field], step = fit->guess.steps[field];
  double column[TUTTI_MAX_FIELDS];

  memcpy (column, fit->covariance[field], sizeof column);
  for (int a = 0; a < n_fields; a++) {
    if (!fit->guess.is_kept[a])
      fit->guess.steps[a] -= step * column[a] / variance;
    for (int b = 0; b < n_fields; b++)
      fit->covariance[a][b] -= column[a] * column[b] / variance;
  }
  fit->guess.steps[field] = 0;
  fit->guess.is_kept[field] = TRUE;
  fit->left[field] = sqrt (variance);
}

/* Returns: the field that should go back next, or -1. */
static int
least_determined (const TuttiFit *fit, int n_fields)
{
  double most = NARROWED * NARROWED;
  int found = -1;

  for (int i = 0; i < n_fields; i++)
    if (!fit->guess.is_kept[i] && is_within (fit, i, SIGNIFICANT) && fit->covariance[i][i] > most) {
      most = fit->covariance[i][i];
      found = i;
    }
  return found;
}

/* Whether the measurements see a field of the links, such as nic.latency, only together with one
 * method's addition to it, such as vendor.p2p.nic.latency. */
static gboolean
is_seen_through_one_method (const TuttiFit *fit, const TuttiFields *fields, int field)
{
  for (int i = 0; i < fields->n_fields; i++)
    if (i != field && g_str_has_suffix (fields->fields[i].path, fields->fields[field].path) &&
        fit->information[i][field] >
            ALIKE * sqrt (fit->information[i][i] * fit->information[field][field]))
      return TRUE;
  return FALSE;
}

void
tutti_fit_determined (TuttiFit *fit, const TuttiFields *fields, const TuttiPoint *points,
                      int n_points)
{
  /* What only one method has shown must not change the predictions for the others. */
  for (int i = 0; i < fields->n_fields; i++)
    if (is_seen_through_one_method (fit, fields, i) && is_within (fit, i, COMPELLING))
      keep (fit, fields->n_fields, i);
  for (int field; (field = least_determined (fit, fields->n_fields)) >= 0;)
    keep (fit, fields->n_fields, field);
  tutti_fit (fit, fields, points, n_points, FALSE);
  for (int i = 0; i < fields->n_fields; i++)
    if (!fit->guess.is_kept[i])
      fit->left[i] = sqrt (fit->covariance[i][i]);
}
