#include "algos/export/hccl-names.h"

#include "topologies/network/tiers.h"

#define BIT TUTTI_OPERATOR_BIT
#define AR BIT (TUTTI_ALLREDUCE)
#define RS BIT (TUTTI_REDUCESCATTER)
#define AG BIT (TUTTI_ALLGATHER)
#define ROOTED (BIT (TUTTI_REDUCE) | BIT (TUTTI_BROADCAST) | BIT (TUTTI_SCATTER))

#define LEVEL(operators, theirs, ours, flat)                                                       \
  {                                                                                                \
    TUTTI_HCCL_LEVELS, TUTTI_ENGINE_AICPU, operators, theirs, ours, flat                           \
  }
#define EXECUTOR(engine, operators, theirs, ours)                                                  \
  {                                                                                                \
    TUTTI_HCCL_EXECUTORS, TUTTI_ENGINE_##engine, operators, theirs, ours, NULL                     \
  }

/* The executor called pipeline is left out: it is another algorithm than tutti's. */
const TuttiHcclName tutti_hccl_names[] = {
  LEVEL (AR | RS | AG | ROOTED, "NHR", "sequence{mesh,nhr}", "nhr"),
  LEVEL (AR | RS | AG | ROOTED, "ring", "sequence{mesh,ring}", "ring"),
  LEVEL (AR | RS | AG | ROOTED, "H-D_R", "sequence{mesh,rhd}", "rhd"),
  LEVEL (AR | RS | AG | ROOTED, "NB", "sequence{mesh,bruck}", "bruck"),
  LEVEL (BIT (TUTTI_ALLTOALL), "pairwise", "pairwise", "pairwise"),

  EXECUTOR (AICPU, AR | RS | AG, "parallel{mesh,nhr}", "parallel{mesh,nhr}"),
  EXECUTOR (AICPU, AG, "parallel{nhr,nhr}", "parallel{nhr,nhr}"),
  EXECUTOR (AICPU, AR | RS | AG, "sequence{meshconcur,nhr}", "sequence{mesh,nhr}"),
  EXECUTOR (AICPU, AR | RS | AG, "sequence{meshconcur,nhr,nhr}", "sequence{mesh,nhr,nhr}"),
  EXECUTOR (AICPU, AR, "concur{meshtwoshot,nhr}", "concurrent{mesh,nhr}"),
  EXECUTOR (AICPU, RS | AG, "concur{mesh,nhr}", "concurrent{mesh,nhr}"),
  EXECUTOR (AICPU, AR | RS | AG, "sole{nhr}", "nhr"),
  EXECUTOR (AICPU, AR, "sole{meshtwoshot}", "mesh"),
  EXECUTOR (AICPU, RS | AG, "sole{mesh}", "mesh"),
  EXECUTOR (AICPU, AR, "sole{meshoneshot}", "mesh-oneshot"),
  EXECUTOR (AICPU, AR | RS, "strictordered{mesh}", "ordered"),

  EXECUTOR (AIV, AR, "sole{meshtwoshot}", "mesh"),
  EXECUTOR (AIV, RS | AG, "sole{mesh}", "mesh"),
  EXECUTOR (AIV, AR, "sole{meshoneshot}", "mesh-oneshot"),

  EXECUTOR (CCU, AR | RS | AG, "parallel{mesh,nhr}", "parallel{mesh,nhr}"),
  EXECUTOR (CCU, AR | RS | AG, "sequence{mesh,mesh}", "sequence{mesh,mesh}"),
  EXECUTOR (CCU, AR | RS | AG, "concur{mesh,nhrmultilink}", "concurrent{mesh,nhr}"),
  EXECUTOR (CCU, AR | RS | AG, "sole{nhr}", "nhr"),
  EXECUTOR (CCU, AR | RS | AG, "sole{mesh}", "mesh"),
  { 0 },
};

TuttiHcclForm
tutti_hccl_form (const TuttiCluster *cluster)
{
  return cluster->library != TUTTI_LIBRARY_HCCL || cluster->vendor.generation == TUTTI_ASCEND_950
             ? TUTTI_HCCL_EXECUTORS
             : TUTTI_HCCL_LEVELS;
}

const char *
tutti_hccl_name_algo (const TuttiHcclName *name, const TuttiTeam *team)
{
  const gboolean spans_nodes = tutti_team_spans_domains (team);
  gboolean shares_nodes = FALSE;

  /* Only the vector cores take a mesh template across nodes. */
  if (name->form == TUTTI_HCCL_EXECUTORS)
    return spans_nodes && name->engine != TUTTI_ENGINE_AIV && g_str_has_prefix (name->ours, "mesh")
               ? NULL
               : name->ours;
  for (int rank = 1; rank < team->size; rank++)
    shares_nodes |=
        tutti_shares_domain (team->cluster, team->devices[rank], team->devices[rank - 1]);
  return !spans_nodes ? NULL : shares_nodes ? name->ours : name->ours_flat;
}

const TuttiHcclName *
tutti_hccl_name_of (const char *algo, TuttiOperator op, const TuttiTeam *team,
                    TuttiEngineKind engine)
{
  for (const TuttiHcclName *name = tutti_hccl_names; algo != NULL && name->theirs != NULL; name++)
    if (name->form == tutti_hccl_form (team->cluster) && name->engine == engine &&
        (name->operators & BIT (op)) && g_strcmp0 (tutti_hccl_name_algo (name, team), algo) == 0)
      return name;
  return NULL;
}

const TuttiHcclName *
tutti_hccl_name_under (const TuttiHcclName *name, TuttiOperator op, TuttiEngineKind engine)
{
  for (const TuttiHcclName *other = tutti_hccl_names; other->theirs != NULL; other++)
    if (other->engine == engine && (other->operators & BIT (op)) &&
        g_str_equal (other->theirs, name->theirs))
      return other;
  return NULL;
}
