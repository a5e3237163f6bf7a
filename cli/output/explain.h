/* What `tutti sim --explain` adds to a result. */
#pragma once

#include "algos/job/job.h"
#include "cli/output/table.h"
#include "sim/explain/explain.h"

typedef struct {
  TuttiFormat format;
  GString *text; /* what follows the results in the table format */
} TuttiExplaining;

TuttiExplaining tutti_explaining (TuttiFormat format);
void tutti_explaining_clear (TuttiExplaining *explaining);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiExplaining, tutti_explaining_clear)

/* Explains the newest row of @results: in its fields, or in tables that are printed later. */
void tutti_explaining_add (TuttiExplaining *explaining, const TuttiExplainer *explainer,
                           const TuttiJob *job, TuttiTable *results);

gboolean tutti_explaining_print (const TuttiExplaining *explaining, GError **error);
