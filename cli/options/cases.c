#include "cli/options/study-private.h"

#include "algos/select/file.h"
#include "base/core/error.h"
#include "cli/options/values.h"

#define DEFAULT_SIZES "1KiB,1MiB,64MiB"

enum { MAX_CASES = 65536 };

typedef struct {
  TuttiStudy *study;
  const TuttiPlan *plan; /* that must cover every case; or NULL */
  const char *plan_path;
  GArray *ops;   /* of int; empty leaves them to the plan */
  GArray *sizes; /* of uint64_t; likewise */
} Lister;

static gboolean
read_request (const TuttiOptions *options, TuttiRequest *request, GError **error)
{
  int dtype = TUTTI_FP32, redop = TUTTI_SUM;

  if (options->counts != NULL &&
      (options->sizes != NULL || options->skew != NULL || options->seed != NULL))
    return tutti_refuse (error,
                         "--counts gives every size, so leave out --bytes, --skew and --seed");
  if (!tutti_option_name ("--dtype", options->dtype, tutti_dtype_names, &dtype, error) ||
      !tutti_option_name ("--redop", options->redop, tutti_redop_names, &redop, error))
    return FALSE;
  request->dtype = dtype;
  request->redop = redop;
  request->in_place = options->in_place;
  request->skew = TUTTI_DEFAULT_SKEW;
  return tutti_option_int ("--root", options->root, 0, TUTTI_MAX_DEVICES - 1, &request->root,
                           error) &&
         tutti_option_number ("--skew", options->skew, 0, TUTTI_MAX_SKEW, &request->skew, error) &&
         tutti_option_uint64 ("--seed", options->seed, 0, UINT64_MAX, &request->seed, error);
}

static gboolean
read_ops (char *const *texts, GArray *ops, GError **error)
{
  g_auto (GStrv) items = tutti_option_list ("--op", texts, error);

  for (char **item = items; item != NULL && *item != NULL; item++) {
    int op = 0;
    if (!tutti_option_name ("--op", *item, tutti_operator_names, &op, error))
      return FALSE;
    g_array_append_val (ops, op);
  }
  return items != NULL;
}

static gboolean
refuse_uncovered (const Lister *lister, const char *asked, GError **error)
{
  g_autofree char *covered = tutti_plan_describe (lister->plan);

  return tutti_refuse (
      error, "the plan %s does not cover %s; it covers %s. Extend it with `tutti tune --plan`",
      lister->plan_path, asked, covered);
}

static gboolean
refuse_unserved (const Lister *lister, const char *what, TuttiShape shape, GError **error)
{
  g_autofree char *asked =
      shape.size == tutti_cluster_size (lister->study->cluster)
          ? g_strdup_printf ("%s on all %d ranks", what, shape.size)
          : g_strdup_printf ("%s in groups of %d:%d", what, shape.size, shape.stride);

  return refuse_uncovered (lister, asked, error);
}

static gboolean
add_case (const Lister *lister, TuttiRequest request, GError **error)
{
  TuttiStudy *study = lister->study;
  TuttiCase added = { request, tutti_choice_open () };

  if (study->cases->len == MAX_CASES)
    return tutti_refuse (error, "--group, --op and --bytes make more than the limit of %d cases",
                         MAX_CASES);
  if (tutti_operator_has_root (request.op) && request.root >= request.shape.size)
    return tutti_refuse (error, "--root: %d is not among the ranks 0 to %d", request.root,
                         request.shape.size - 1);

  g_autoptr (TuttiCalls) calls = tutti_calls_new (&request, request.shape.size, error);
  if (calls == NULL) {
    if (request.counts != NULL)
      g_prefix_error (error, "--counts: ");
    return FALSE;
  }
  if (request.counts != NULL)
    added.request.bytes = tutti_calls_bytes (calls);
  if (lister->plan != NULL && tutti_select_entry (lister->plan, request.shape, request.op,
                                                  tutti_calls_bytes (calls)) == NULL) {
    g_autofree char *asked = tutti_study_describe (study, &added.request);
    return refuse_uncovered (lister, asked, error);
  }
  /* As in HCCL, a broadcast has one buffer. */
  added.request.in_place |= request.op == TUTTI_BROADCAST;
  g_array_append_val (study->cases, added);
  return TRUE;
}

/* An entry written by hand has no tuned sizes, and is left out. */
static gboolean
add_tuned_sizes (const Lister *lister, const TuttiPlanEntry *entry, TuttiRequest request,
                 GError **error)
{
  request.shape = entry->shape;
  request.op = entry->op;
  for (guint i = 0; i < entry->points->len; i++) {
    request.bytes = g_array_index (entry->points, TuttiPlanPoint, i).bytes;
    if (!add_case (lister, request, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
plan_serves (const TuttiPlan *plan, const TuttiRequest *request)
{
  for (guint i = 0; i < plan->entries->len; i++)
    if (tutti_plan_entry_serves (tutti_plan_entry (plan, i), request->shape, request->op))
      return TRUE;
  return FALSE;
}

static gboolean
add_operator (const Lister *lister, TuttiRequest request, GError **error)
{
  if (request.op == TUTTI_BARRIER || request.counts != NULL)
    return add_case (lister, request, error);
  for (guint i = 0; i < lister->sizes->len; i++) {
    request.bytes = g_array_index (lister->sizes, uint64_t, i);
    if (!add_case (lister, request, error))
      return FALSE;
  }
  if (lister->plan == NULL || lister->sizes->len > 0)
    return TRUE;

  if (!plan_serves (lister->plan, &request))
    return refuse_unserved (lister, tutti_operator_names[request.op], request.shape, error);
  for (guint i = 0; i < lister->plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (lister->plan, i);
    if (tutti_plan_entry_serves (entry, request.shape, request.op) &&
        !add_tuned_sizes (lister, entry, request, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
add_planned_operators (const Lister *lister, TuttiRequest request, GError **error)
{
  gboolean served = FALSE;

  for (request.op = 0; request.op < TUTTI_N_OPERATORS; request.op++) {
    if (!plan_serves (lister->plan, &request))
      continue;
    served = TRUE;
    if (!add_operator (lister, request, error))
      return FALSE;
  }
  return served || refuse_unserved (lister, "any operator", request.shape, error);
}

/* @text is NULL for the whole cluster. */
static gboolean
add_group (const Lister *lister, const char *text, TuttiRequest request, GError **error)
{
  if ((text != NULL && !tutti_shape_parse (text, &request.shape, error)) ||
      !tutti_shape_resolve (&request.shape, lister->study->cluster, error)) {
    g_prefix_error (error, "--group: ");
    return FALSE;
  }
  if (lister->plan != NULL && lister->ops->len == 0)
    return add_planned_operators (lister, request, error);
  for (guint i = 0; i < lister->ops->len; i++) {
    request.op = g_array_index (lister->ops, int, i);
    if (!add_operator (lister, request, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
add_groups (const Lister *lister, char *const *texts, TuttiRequest request, GError **error)
{
  if (texts == NULL)
    return add_group (lister, NULL, request, error);

  g_auto (GStrv) items = tutti_option_list ("--group", texts, error);
  for (char **item = items; item != NULL && *item != NULL; item++)
    if (!add_group (lister, *item, request, error))
      return FALSE;
  return items != NULL;
}

static gboolean
add_whole_plan (const Lister *lister, TuttiRequest request, GError **error)
{
  for (guint i = 0; i < lister->plan->entries->len; i++)
    if (!add_tuned_sizes (lister, tutti_plan_entry (lister->plan, i), request, error))
      return FALSE;
  return TRUE;
}

/* AllReduce, or else the first that a user's file does. A fault in the file shows later. */
static const char *
default_operator (const char *algo)
{
  TuttiChoice choice = { .algo = algo };
  const TuttiAlgorithm *algorithm =
      tutti_user_names_file (algo) ? tutti_user_load (&choice, NULL) : NULL;

  return tutti_operator_names[algorithm != NULL ? g_bit_nth_lsf (algorithm->operators, -1)
                                                : TUTTI_ALLREDUCE];
}

gboolean
tutti_cases_list (TuttiStudy *study, const TuttiOptions *options, const TuttiStudyRules *rules,
                  GError **error)
{
  g_autoptr (GArray) ops = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GArray) sizes = g_array_new (FALSE, FALSE, sizeof (uint64_t));
  const Lister lister = { study, rules->ignore_entries ? NULL : study->plan, options->plan, ops,
                          sizes };
  const gboolean planned = lister.plan != NULL;
  char *default_ops[] = { (char *) default_operator (options->algo), NULL };
  char *default_sizes[] = { rules->sizes != NULL ? (char *) rules->sizes : DEFAULT_SIZES, NULL };
  TuttiRequest request = { .counts = study->counts };

  if (!read_request (options, &request, error) ||
      !read_ops (options->ops != NULL || planned ? options->ops : default_ops, ops, error) ||
      !tutti_option_sizes ("--bytes",
                           options->sizes != NULL || planned ? options->sizes : default_sizes,
                           sizes, error))
    return FALSE;

  const gboolean whole_plan = planned && options->ops == NULL && options->sizes == NULL &&
                              options->shapes == NULL && study->counts == NULL;
  if (whole_plan ? !add_whole_plan (&lister, request, error)
                 : !add_groups (&lister, options->shapes, request, error))
    return FALSE;
  if (study->cases->len == 0)
    return tutti_refuse (error, "the plan %s lists no tuned sizes for this; give --op and --bytes",
                         options->plan);
  return TRUE;
}
