/* --compare: the best layout of each cluster at each size, as cost against time. */
#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/core/workers.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/workloads.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "sim/capacity/step/placement.h"

enum { MAX_OFFERS = 256, MAX_REASON = 256 };

/* One cluster at one size. */
typedef struct {
  const char *name;
  int n_devices;
  TuttiStudy *study;
  TuttiBudget budget;
  TuttiTrainingStep step;
  TuttiRunCost run;
} Offer;

/* A plain value, so that a worker can hand it back. */
typedef struct {
  TuttiTrainingStep step;
  char reason[MAX_REASON]; /* why there is no step */
} OfferResult;

typedef struct {
  const TuttiOptions *options;
  TuttiLayoutSearch search;
  GArray *offers;
} OfferSearch;

static Offer *
offer_at (const GArray *offers, size_t index)
{
  return &g_array_index (offers, Offer, index);
}

static void
clear_offer (void *offer)
{
  tutti_study_free (((Offer *) offer)->study);
}

static gboolean
check_options (const TuttiOptions *options, GError **error)
{
  if (options->cluster != NULL || options->nodes != NULL || options->plan != NULL ||
      options->output != NULL)
    return tutti_refuse (error, "--compare names the clusters and --devices their sizes, so they "
                                "cannot go with --cluster, --nodes, --plan or -o");
  if (tutti_option_text (options, "devices") == NULL ||
      tutti_option_text (options, "tokens") == NULL ||
      (tutti_option_text (options, "price") == NULL &&
       tutti_option_text (options, "hourly-price") == NULL))
    return tutti_refuse (error, "--compare needs --devices, --tokens, and --hourly-price or "
                                "--price, as in --devices 256,512 --tokens 1T --hourly-price 2,3");
  return tutti_options_refuse_any (options, "target-step target-tokens measured-step fusion top",
                                   "cannot go with --compare", error);
}

static gboolean
size_offer (Offer *offer, const OfferSearch *all, GError **error)
{
  TuttiOptions own = *all->options;

  own.cluster = (char *) offer->name;
  offer->study = tutti_workload_study (&own, error);
  if (offer->study == NULL || !tutti_device_check (offer->study->cluster, error))
    return FALSE;

  const int per_node = MIN (offer->study->cluster->devices_per_node, offer->n_devices);
  if (offer->n_devices % per_node != 0)
    return tutti_refuse (error, "--devices %d does not fill whole nodes of %d", offer->n_devices,
                         per_node);
  if (!tutti_study_resize (offer->study, offer->n_devices / per_node, per_node, error))
    return FALSE;
  if (all->search.fills_domains)
    return TRUE;

  g_autoptr (TuttiCluster) sized = g_steal_pointer (&offer->study->cluster);
  offer->study->cluster = tutti_placement_cluster (sized, error);
  return offer->study->cluster != NULL;
}

static char **
read_list (const TuttiOptions *options, const char *option, GError **error)
{
  return tutti_option_list (
      option, (char *[]){ (char *) tutti_option_text (options, option + 2), NULL }, error);
}

static gboolean
list_offers (OfferSearch *all, char **names, const TuttiBudget *budget, GError **error)
{
  g_auto (GStrv) sizes = read_list (all->options, "--devices", error);
  const guint n_names = g_strv_length (names);

  if (sizes == NULL)
    return FALSE;
  if (n_names * g_strv_length (sizes) > MAX_OFFERS)
    return tutti_refuse (error, "--compare and --devices make more than the limit of %d pairs",
                         MAX_OFFERS);
  for (guint i = 0; i < n_names; i++) {
    for (char **size = sizes; *size != NULL; size++) {
      Offer offer = { names[i], .budget = *budget };

      if (!tutti_prices_read (all->options, i, n_names, &offer.budget.prices, error) ||
          !tutti_option_int ("--devices", *size, 1, TUTTI_MAX_DEVICES, &offer.n_devices, error))
        return FALSE;
      g_array_append_val (all->offers, offer);
      if (!size_offer (offer_at (all->offers, all->offers->len - 1), all, error))
        return tutti_fail_at (error, "--compare %s: ", names[i]);
    }
  }
  return TRUE;
}

static void
search_offer (size_t index, void *result, void *data)
{
  const OfferSearch *all = data;
  const TuttiSetup setup = tutti_study_setup (offer_at (all->offers, index)->study, all->options);
  TuttiLayoutSearch search = all->search;
  OfferResult *found = result;
  g_autoptr (GError) error = NULL;

  search.n_best = search.n_workers = 1;

  g_autoptr (GArray) steps = tutti_search_layouts (&search, &setup, &error);
  if (steps != NULL)
    found->step = *tutti_step_at (steps, 0);
  else
    g_strlcpy (found->reason, error->message, sizeof found->reason);
}

static void
show_progress (size_t n_done, void *data)
{
  tutti_progress ((double) n_done / ((const OfferSearch *) data)->offers->len,
                  "searching clusters and sizes");
}

/* Keeps the offers that have a layout. */
static gboolean
search_offers (OfferSearch *all, GError **error)
{
  const guint n_offers = all->offers->len;
  g_autofree OfferResult *results = g_new0 (OfferResult, n_offers);
  const TuttiTaskSet work = { n_offers, sizeof *results, search_offer, show_progress, .data = all };

  show_progress (0, all);
  if (!tutti_work (&work, all->search.n_workers, results, error))
    return FALSE;
  for (guint i = 0, kept = 0; i < n_offers; i++) {
    Offer *offer = offer_at (all->offers, kept);

    if (*results[i].reason != '\0') {
      tutti_note ("%s with %d devices is left out: %s", offer->name, offer->n_devices,
                  results[i].reason);
      g_array_remove_index (all->offers, kept);
      continue;
    }
    offer->step = results[i].step;
    offer->run = tutti_run_cost (&offer->budget, &offer->step);
    kept++;
  }
  return all->offers->len > 0 ||
         tutti_refuse (error, "no cluster has a layout at any of --devices");
}

static int
compare_offers (const void *a, const void *b)
{
  return TUTTI_COMPARE (((const Offer *) a)->run.seconds, ((const Offer *) b)->run.seconds);
}

static gboolean
is_on_front (const GArray *offers, const Offer *offer)
{
  for (guint i = 0; i < offers->len; i++)
    if (tutti_run_cost_beats (&offer_at (offers, i)->run, &offer->run))
      return FALSE;
  return isfinite (offer->run.seconds);
}

/* For people. CSV and JSON add all fields of the step. */
static void
add_summary (TuttiTable *table, const GArray *offers, const Offer *offer)
{
  const TuttiTraining *layout = &offer->step.training;
  const TuttiErrorRange range = offer->study->cluster->device.step_interval;
  const double days = offer->run.seconds / TUTTI_DAY;

  tutti_table_add_row (table);
  tutti_table_text (table, "cluster", "cluster", offer->name);
  tutti_table_integer (table, "devices", "devices", offer->n_devices);
  tutti_table_integer (table, "tp", "tp", layout->tp);
  tutti_table_integer (table, "cp", TUTTI_IF_ROOM ("cp"), layout->cp);
  tutti_table_integer (table, "pp", "pp", layout->pp);
  tutti_table_integer (table, "dp", "dp", layout->dp);
  tutti_table_integer (table, "ep", layout->model->n_experts > 0 ? "ep" : NULL, layout->ep);
  tutti_table_number (table, "step_time_s", "step (s)", offer->step.seconds, 3);
  if (offer->run.goodput < 1)
    tutti_table_number (table, "goodput", "goodput", offer->run.goodput, 3);
  tutti_table_number (table, "days", "days", days, 1);
  tutti_table_range (table, "interval", TUTTI_IF_ROOM ("80 % interval"), days * range.low,
                     days * range.high);
  tutti_table_number (table, "cost", "cost", offer->run.cost, 0);
  tutti_table_flag (table, "on_front", "front", is_on_front (offers, offer));
}

static TuttiTable *
offers_table (const GArray *offers, gboolean has_all_fields)
{
  TuttiTable *table = tutti_results_new ();

  for (guint i = 0; i < offers->len; i++) {
    const Offer *offer = offer_at (offers, i);

    add_summary (table, offers, offer);
    if (has_all_fields)
      tutti_step_fields (table, &offer->step, NULL, offer->study->cluster, &offer->budget);
  }
  return table;
}

gboolean
tutti_compare_run (const TuttiOptions *options, TuttiCapacityOptions *asked, GError **error)
{
  g_auto (GStrv) names =
      check_options (options, error) ? read_list (options, "--compare", error) : NULL;
  g_autoptr (GArray) offers = g_array_new (FALSE, FALSE, sizeof (Offer));
  OfferSearch all = { options, asked->search, offers };

  g_array_set_clear_func (offers, clear_offer);
  if (names == NULL || !list_offers (&all, names, &asked->budget, error) ||
      !search_offers (&all, error))
    return FALSE;
  g_array_sort (offers, compare_offers);

  g_autoptr (TuttiTable) brief = offers_table (offers, FALSE);
  g_autoptr (TuttiTable) full = offers_table (offers, TRUE);
  return tutti_table_print (options->format == TUTTI_FORMAT_TABLE ? brief : full, options->format,
                            error) &&
         tutti_report_write (&(TuttiReport){ .results = full }, options, error);
}
