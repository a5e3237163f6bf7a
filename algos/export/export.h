/* Plans in the words of other libraries. Whatever a target cannot express is added to @notes, an
 * array of strings. Each function returns (transfer full) the text of a file. */
#pragma once

#include "algos/plan.h"

/* One entry as an MSCCL program. */
char *tutti_export_msccl (const TuttiPlan *plan, const TuttiPlanEntry *entry, gboolean in_place,
                          GPtrArray *notes, GError **error);

/* Shell settings under which HCCL does what @entry does for @bytes. */
char *tutti_export_hccl (const TuttiPlan *plan, const TuttiPlanEntry *entry, uint64_t bytes,
                         GPtrArray *notes, GError **error);

/* All entries as the table of NCCL's example tuner. */
char *tutti_export_nccl_tuner (const TuttiPlan *plan, GPtrArray *notes, GError **error);

/* Returns: (transfer full): such as "allreduce from 1 MiB to 4 MiB on 32 ranks". */
char *tutti_export_describe (const TuttiPlanEntry *entry);

void tutti_export_note (GPtrArray *notes, const TuttiPlanEntry *entry, const char *format, ...)
    G_GNUC_PRINTF (3, 4);
