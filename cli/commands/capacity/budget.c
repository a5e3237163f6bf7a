/* The options for the days, the cost and the failures of a run, and what follows from them. */
#include "base/core/error.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/options/values.h"

#include <stdio.h>

#define DEFAULT_LIFETIME (4 * TUTTI_YEAR)
#define DEFAULT_RESTART 600
#define MAX_AMOUNT 1e18

/* An ending that a number may have. */
typedef struct {
  const char *name;
  double scale;
} Suffix;

/* Each list starts with an example. */
static const Suffix counts[] = { { "15T, 300B or 2e12", 0 },
                                 { "K", 1e3 },
                                 { "M", 1e6 },
                                 { "B", 1e9 },
                                 { "G", 1e9 },
                                 { "T", 1e12 },
                                 { NULL, 0 } };
static const Suffix watts[] = { { "700W or 1.2kW", 0 }, { "W", 1 }, { "kW", 1e3 }, { NULL, 0 } };
static const Suffix money[] = { { "2.5, with no currency", 0 }, { NULL, 0 } };

static gboolean
read_amount (const char *name, const char *text, const Suffix *suffixes, double *value,
             GError **error)
{
  char *end = NULL;

  if (text == NULL)
    return TRUE;

  const double number = g_ascii_strtod (text, &end);
  g_autofree char *ending = g_strstrip (g_strdup (end));
  *value = *ending == '\0' ? number : 0;
  for (const Suffix *suffix = suffixes + 1; suffix->name != NULL; suffix++)
    if (g_ascii_strcasecmp (ending, suffix->name) == 0)
      *value = number * suffix->scale;
  return (*value > 0 && *value <= MAX_AMOUNT) ||
         tutti_refuse (error, "--%s: \"%.64s\" is not a number above 0 and up to %g, such as %s",
                       name, text, MAX_AMOUNT, suffixes->name);
}

/* The option has one value for all clusters, or one for each. */
static gboolean
read_listed (const TuttiOptions *options, const char *name, guint index, guint n_clusters,
             const Suffix *suffixes, double *value, GError **error)
{
  const char *text = tutti_option_text (options, name);

  if (text == NULL || n_clusters == 1 || strchr (text, ',') == NULL)
    return read_amount (name, text, suffixes, value, error);

  g_auto (GStrv) items = g_strsplit (text, ",", -1);
  if (g_strv_length (items) != n_clusters)
    return tutti_refuse (error, "--%s has %u values, for the %u clusters of --compare", name,
                         g_strv_length (items), n_clusters);
  return read_amount (name, items[index], suffixes, value, error);
}

gboolean
tutti_prices_read (const TuttiOptions *options, guint index, guint n_clusters, TuttiPrices *prices,
                   GError **error)
{
  *prices = (TuttiPrices){ .lifetime = DEFAULT_LIFETIME };
  return read_listed (options, "hourly-price", index, n_clusters, money, &prices->hourly, error) &&
         read_listed (options, "price", index, n_clusters, money, &prices->bought, error) &&
         read_listed (options, "power", index, n_clusters, watts, &prices->watts, error) &&
         read_listed (options, "energy-price", index, n_clusters, money, &prices->kwh, error) &&
         tutti_own_quantity (options, "lifetime", TUTTI_SECONDS, &prices->lifetime, error) &&
         (prices->bought > 0
              ? tutti_options_refuse_any (options, "hourly-price",
                                          "cannot go with --price; give one", error)
              : tutti_options_refuse_any (options, "lifetime", "needs --price", error)) &&
         (prices->watts > 0 ||
          tutti_options_refuse_any (options, "energy-price", "needs --power", error));
}

static gboolean
has_failures (const TuttiBudget *budget)
{
  return budget->device_mtbf > 0 || budget->node_mtbf > 0;
}

static gboolean
has_checkpoints (const TuttiBudget *budget)
{
  return has_failures (budget) || budget->interval > 0;
}

static gboolean
check_failures (const TuttiOptions *options, const TuttiBudget *budget, GError **error)
{
  static const char *const needs_mtbf = "needs --device-mtbf or --node-mtbf";

  if (!has_failures (budget) && !tutti_options_refuse_any (options, "restart", needs_mtbf, error))
    return FALSE;
  if (!has_checkpoints (budget))
    return tutti_options_refuse_any (options, "storage-rate checkpoint-time", needs_mtbf, error);
  return (budget->storage_rate > 0) != (budget->checkpoint > 0) ||
         tutti_refuse (error, "checkpoints need one of --storage-rate, such as 100GB/s, and "
                              "--checkpoint-time");
}

gboolean
tutti_budget_read (const TuttiOptions *options, TuttiBudget *budget, GError **error)
{
  const char *restart = tutti_option_text (options, "restart");

  budget->restart = DEFAULT_RESTART;
  if (restart != NULL && !tutti_quantity_parse (restart, TUTTI_SECONDS, &budget->restart, error))
    return tutti_fail_at (error, "--restart: ");
  return read_amount ("tokens", tutti_option_text (options, "tokens"), counts, &budget->tokens,
                      error) &&
         tutti_own_quantity (options, "device-mtbf", TUTTI_SECONDS, &budget->device_mtbf, error) &&
         tutti_own_quantity (options, "node-mtbf", TUTTI_SECONDS, &budget->node_mtbf, error) &&
         tutti_own_quantity (options, "storage-rate", TUTTI_BYTES_PER_SECOND, &budget->storage_rate,
                             error) &&
         tutti_own_quantity (options, "checkpoint-time", TUTTI_SECONDS, &budget->checkpoint,
                             error) &&
         tutti_own_quantity (options, "checkpoint-interval", TUTTI_SECONDS, &budget->interval,
                             error) &&
         check_failures (options, budget, error) &&
         (tutti_option_text (options, "compare") != NULL ||
          tutti_prices_read (options, 0, 1, &budget->prices, error));
}

/* The run if its steps take @factor times as long. */
static TuttiRunCost
scaled_cost (const TuttiBudget *budget, const TuttiTrainingStep *step, double factor)
{
  TuttiTrainingStep scaled = *step;

  scaled.seconds *= factor;
  return tutti_run_cost (budget, &scaled);
}

static void
add_if_known (TuttiTable *table, const char *key, double value, int decimals)
{
  if (!isnan (value))
    tutti_table_number (table, key, NULL, value, decimals);
}

void
tutti_budget_fields (TuttiTable *table, const TuttiBudget *budget, const TuttiTrainingStep *step,
                     const TuttiCluster *cluster)
{
  const TuttiRunCost run = tutti_run_cost (budget, step);
  const TuttiRunCost low = scaled_cost (budget, step, cluster->device.step_interval.low);
  const TuttiRunCost high = scaled_cost (budget, step, cluster->device.step_interval.high);

  if (has_checkpoints (budget)) {
    add_if_known (table, "checkpoint_gb", run.checkpoint_bytes / 1e9, 1);
    add_if_known (table, "checkpoint_s", run.failures.checkpoint, 1);
    add_if_known (table, "checkpoint_interval_s", run.interval, 0);
    add_if_known (table, "job_mtbf_s", run.failures.mtbf, 0);
    add_if_known (table, "failures", run.n_failures, 1);
    add_if_known (table, "goodput", run.goodput, 3);
  }
  add_if_known (table, "days", run.seconds / TUTTI_DAY, 1);
  add_if_known (table, "days_low", low.seconds / TUTTI_DAY, 1);
  add_if_known (table, "days_high", high.seconds / TUTTI_DAY, 1);
  add_if_known (table, "energy_kwh", run.joules / TUTTI_KWH, 0);
  add_if_known (table, "cost", run.cost, 0);
  add_if_known (table, "cost_low", low.cost, 0);
  add_if_known (table, "cost_high", high.cost, 0);
  add_if_known (table, "cost_per_million_tokens", run.token_cost * 1e6, 4);
  add_if_known (table, "purchase", run.purchase, 0);
}

/* Three digits of a small number, and all whole ones of a large one. */
static int
decimals_for (double value)
{
  return value >= 100 ? 0 : value > 1e-6 ? 2 - (int) floor (log10 (value)) : 6;
}

static void
print_with_interval (const char *start, const char *unit, double value, double low, double high)
{
  const int decimals = decimals_for (value);

  printf ("%s %.*f%s, or %.*f to %.*f in 80 %% of cases.\n", start, decimals, value, unit, decimals,
          low, decimals, high);
}

void
tutti_budget_print (const TuttiBudget *budget, const TuttiTrainingStep *step,
                    const TuttiCluster *cluster)
{
  const TuttiRunCost run = tutti_run_cost (budget, step);
  const TuttiRunCost low = scaled_cost (budget, step, cluster->device.step_interval.low);
  const TuttiRunCost high = scaled_cost (budget, step, cluster->device.step_interval.high);

  if (has_checkpoints (budget) || budget->tokens > 0 || !isnan (run.token_cost))
    putchar ('\n');
  if (has_failures (budget))
    printf ("The job fails every %.3g hours, and is back at its checkpoint after %.0f s.\n",
            run.failures.mtbf / TUTTI_HOUR, run.failures.restart);
  if (has_checkpoints (budget))
    printf (
        "A checkpoint of %.0f GB takes %.1f s. With one every %.0f steps (%.1f min), goodput is "
        "%.1f %%.\n",
        run.checkpoint_bytes / 1e9, run.failures.checkpoint, run.interval / step->seconds,
        run.interval / 60, 100 * run.goodput);
  if (!(run.goodput > 1e-6)) {
    puts ("The run never ends.");
    return;
  }
  if (budget->tokens > 0)
    print_with_interval ("The run takes", " days", run.seconds / TUTTI_DAY, low.seconds / TUTTI_DAY,
                         high.seconds / TUTTI_DAY);
  if (!isnan (run.joules))
    printf ("It uses %.*f MWh.\n", decimals_for (run.joules / TUTTI_KWH / 1e3),
            run.joules / TUTTI_KWH / 1e3);
  if (!isnan (run.cost))
    print_with_interval ("It costs", "", run.cost, low.cost, high.cost);
  else if (!isnan (run.token_cost))
    print_with_interval ("A million tokens cost", "", run.token_cost * 1e6, low.token_cost * 1e6,
                         high.token_cost * 1e6);
  if (!isnan (run.purchase))
    printf ("The devices cost %.0f to buy, which is written off over %.3g years.\n", run.purchase,
            budget->prices.lifetime / TUTTI_YEAR);
}
