/* HCCL_ALGO, in its documented form ("allreduce=level0:NA;level1:NHR/...") and in the one that
 * names an executor ("allreduce:parallel{level0=mesh,level1=nhr};..."). */
#pragma once

#include "algos/call/call.h"
#include "topologies/groups/team.h"

/* Strings are interned, or NULL where nothing is asked. */
typedef struct {
  const char *algo;      /* from the second form, as --algo takes it */
  const char *levels[2]; /* from the first: tutti's names inside a server and between servers */
} TuttiAlgoSetting;

/* Fills in a setting for each operator. */
gboolean tutti_algo_setting_parse (const char *text, TuttiAlgoSetting *algos, GError **error);

/* Returns: the algorithm that @setting means for @op on @team, or NULL if it says nothing of such a
 * team. Two levels make a `parallel` if @has_split, and else a `sequence`. */
const char *tutti_algo_setting_resolve (const TuttiAlgoSetting *setting, TuttiOperator op,
                                        const TuttiTeam *team, gboolean has_split);
