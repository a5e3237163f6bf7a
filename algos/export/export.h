/* Plans in the words of other libraries. Whatever a target cannot express is added to @notes, from
 * tutti_export_notes_new(). Each function returns (transfer full) the text of a file. */
#pragma once

#include "algos/select/plan.h"

/* Of the library that is to read an export. Ordered part by part. All zeros is a version that is
 * not known, and comes before any other. */
typedef struct {
  int major, minor, patch;
  enum { TUTTI_ALPHA, TUTTI_BETA, TUTTI_CANDIDATE, TUTTI_RELEASE } stage;
  int number; /* within the stage */
} TuttiVersion;

/* Reads such texts as "2.27.5-1", "9.2.0-beta.2" and "8.3.RC1". */
gboolean tutti_version_parse (const char *text, TuttiVersion *version, GError **error);

gboolean tutti_version_is_before (TuttiVersion a, TuttiVersion b);

/* The programs that run MSCCL files. */
typedef enum {
  TUTTI_EXECUTOR_ANY,
  TUTTI_EXECUTOR_MICROSOFT,
  TUTTI_EXECUTOR_AZURE,
  TUTTI_EXECUTOR_RCCL,
} TuttiMscclExecutor;

extern const char *const tutti_msccl_executor_names[];

/* Zeros are the defaults, under which any version of a target can read the file. */
typedef struct {
  TuttiVersion version;        /* of HCCL or NCCL */
  gboolean allows_slower;      /* HCCL's settings may slow other calls */
  TuttiMscclExecutor executor; /* of an MSCCL program */
  gboolean in_place;           /* the calls that such a program serves */
} TuttiExportOptions;

/* One entry as an MSCCL program. */
char *tutti_export_msccl (const TuttiPlan *plan, const TuttiPlanEntry *entry,
                          const TuttiExportOptions *options, GPtrArray *notes, GError **error);

/* Shell settings under which HCCL comes nearest to what @entry does for @bytes. May be empty. */
char *tutti_export_hccl (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes,
                         const TuttiExportOptions *options, GPtrArray *notes, GError **error);

/* All entries as the table of NCCL's example tuner. */
char *tutti_export_nccl_tuner (const TuttiPlan *plan, const TuttiExportOptions *options,
                               GPtrArray *notes, GError **error);

/* Returns: the largest size that was tuned, or else that is covered. */
uint64_t tutti_export_largest_size (const TuttiPlanEntry *entry);

/* Returns: (transfer full): such as "allreduce from 1 MiB to 4 MiB on 32 ranks". */
char *tutti_export_describe (const TuttiPlanEntry *entry);

GPtrArray *tutti_export_notes_new (void);

/* @entry may be NULL. Entries that get the same text share one note. */
void tutti_export_note (GPtrArray *notes, const TuttiPlanEntry *entry, const char *format, ...)
    G_GNUC_PRINTF (3, 4);

/* Returns: (transfer full): the note at @index, with the calls that it is about. */
char *tutti_export_note_text (const GPtrArray *notes, guint index);
