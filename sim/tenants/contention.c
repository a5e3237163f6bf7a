/* A call is a fluid. While it runs, it takes a steady share of each link: the link's time for it
 * over its own. On each link it can get what max-min sharing among connections would give it if the
 * others kept to their shares. Its slowest link then sets its time, by what the simulator says of
 * the call with NICs that slow. Shares and times depend on each other, and are iterated to
 * agreement. */
#include "sim/tenants/contention.h"

#include "base/core/arith.h"
#include "sim/budgets.h"

#include <math.h>

#define TOLERANCE 1e-6

enum { MAX_ITERATIONS = 50, SAMPLES_PER_DOUBLING = 2, MAX_KNOWN_SETS = 100000 };

/* A call's seconds against the slowness of its NICs, sampled as far as has been needed. */
typedef struct {
  const TuttiTiming *timing;
  double nic_seconds;  /* of its busiest NIC at the full rate */
  GHashTable *samples; /* by step */
} Response;

typedef struct {
  Response *response;
  GArray *loads; /* of TuttiLinkLoad; once prepared, `link` counts the links from 0 */
} SharedCall;

/* One of the calls under way, on one link. */
typedef struct {
  int call; /* its place among them */
  int next; /* on the same link, or -1 */
  double seconds, flows;
} LinkUser;

struct TuttiContention {
  TUTTI_LIST (SharedCall) calls;
  GHashTable *responses; /* by timing */
  GHashTable *known;     /* slowdowns, by the calls under way */
  int *first_user;       /* by link */
  TUTTI_LIST (LinkUser) users;
};

static void
free_response (void *data)
{
  g_hash_table_unref (((Response *) data)->samples);
  g_free (data);
}

TuttiContention *
tutti_contention_new (void)
{
  TuttiContention *contention = g_new0 (TuttiContention, 1);

  contention->responses = g_hash_table_new_full (NULL, NULL, NULL, free_response);
  contention->known =
      g_hash_table_new_full (g_bytes_hash, g_bytes_equal, (GDestroyNotify) g_bytes_unref, g_free);
  return contention;
}

void
tutti_contention_free (TuttiContention *contention)
{
  for (size_t i = 0; i < contention->calls.length; i++)
    g_array_unref (contention->calls.items[i].loads);
  g_free (contention->calls.items);
  g_hash_table_unref (contention->responses);
  g_hash_table_unref (contention->known);
  g_free (contention->first_user);
  g_free (contention->users.items);
  g_free (contention);
}

int
tutti_contention_add (TuttiContention *contention, const TuttiTiming *timing, GArray *loads)
{
  Response *response = g_hash_table_lookup (contention->responses, timing);

  if (response == NULL) {
    response = g_new (Response, 1);
    *response = (Response){ timing, 0, g_hash_table_new_full (NULL, NULL, NULL, g_free) };
    g_hash_table_insert (contention->responses, (void *) timing, response);
  }
  *tutti_list_push (contention->calls) = (SharedCall){ response, loads };
  return (int) contention->calls.length - 1;
}

static TuttiLinkLoad *
load_at (const SharedCall *call, guint index)
{
  return &g_array_index (call->loads, TuttiLinkLoad, index);
}

static uint64_t
rounded_bits (double value)
{
  const union {
    float value;
    uint32_t bits;
  } number = { (float) value };

  return number.bits;
}

/* Of links that all calls load alike, such as rails, one stands for the others. */
void
tutti_contention_prepare (TuttiContention *contention)
{
  g_autoptr (GHashTable) signatures = g_hash_table_new (NULL, NULL); /* by link */
  g_autoptr (GHashTable) numbers = g_hash_table_new (NULL, NULL);    /* by signature, from 1 */

  for (size_t i = 0; i < contention->calls.length; i++) {
    for (guint k = 0; k < contention->calls.items[i].loads->len; k++) {
      const TuttiLinkLoad *load = load_at (&contention->calls.items[i], k);
      void *link = GSIZE_TO_POINTER (load->link);
      const uint64_t before = GPOINTER_TO_SIZE (g_hash_table_lookup (signatures, link));
      const uint64_t own = rounded_bits (load->seconds) << 32 | rounded_bits (load->flows);
      g_hash_table_insert (signatures, link,
                           GSIZE_TO_POINTER (tutti_mix (tutti_mix (before, i), own)));
    }
  }
  for (size_t i = 0; i < contention->calls.length; i++) {
    const SharedCall *call = &contention->calls.items[i];
    g_autoptr (GHashTable) kept = g_hash_table_new (NULL, NULL);

    for (guint k = call->loads->len; k-- > 0;) {
      void *signature =
          g_hash_table_lookup (signatures, GSIZE_TO_POINTER (load_at (call, k)->link));
      if (!g_hash_table_contains (numbers, signature))
        g_hash_table_insert (numbers, signature, GSIZE_TO_POINTER (g_hash_table_size (numbers)));
      load_at (call, k)->link = GPOINTER_TO_SIZE (g_hash_table_lookup (numbers, signature));
      if (!g_hash_table_add (kept, signature))
        g_array_remove_index_fast (call->loads, k);
    }
  }
  contention->first_user = g_new (int, g_hash_table_size (numbers) + 1);
}

static double
slowness_at (int step)
{
  return exp2 ((double) step / SAMPLES_PER_DOUBLING);
}

/* The schedules stay those for the full rate, since nobody tells a library of other jobs. */
static gboolean
sample (Response *response, int step, double *seconds, GError **error)
{
  const TuttiSimOptions options = { .may_add_slack = TRUE,
                                    .fold_budget = TUTTI_WORKLOAD_FOLD_BUDGET,
                                    .skips_hash = TRUE };
  const double *known = g_hash_table_lookup (response->samples, GINT_TO_POINTER (step));
  TuttiPrediction prediction;

  if (known != NULL) {
    *seconds = *known;
    return TRUE;
  }

  TuttiJob job = *response->timing->job;
  TuttiCluster slower = *job.cluster;
  slower.nic.bandwidth /= slowness_at (step);
  slower.faults = NULL;
  job.cluster = &slower;
  if (!tutti_simulate (&job, &options, &prediction, error))
    return FALSE;
  if (step == 0)
    response->nic_seconds = prediction.link_use[TUTTI_LINK_NIC] * prediction.seconds;
  *seconds = prediction.seconds;
  g_hash_table_insert (response->samples, GINT_TO_POINTER (step),
                       g_memdup2 (seconds, sizeof *seconds));
  return TRUE;
}

/* Gives the call's time if its slowest link needs @link_seconds for it. */
static gboolean
respond (Response *response, double link_seconds, double *seconds, GError **error)
{
  const double own = response->timing->alone.seconds;
  double full, below, above;

  if (!sample (response, 0, &full, error))
    return FALSE;

  /* The timing may be a closed form, or count faults inside the nodes. */
  const double shift = MIN (own - full, 0);
  const double slowness = link_seconds / response->nic_seconds;
  *seconds = own;
  if (slowness <= 1 + TOLERANCE)
    return TRUE;
  *seconds = MAX (own, link_seconds);
  if (!isfinite (slowness))
    return TRUE;

  const int step = (int) (SAMPLES_PER_DOUBLING * log2 (slowness));
  if (!sample (response, step, &below, error) || !sample (response, step + 1, &above, error))
    return FALSE;

  const double way =
      (slowness - slowness_at (step)) / (slowness_at (step + 1) - slowness_at (step));
  *seconds = MAX (own, below + way * (above - below) + shift);
  return TRUE;
}

/* Progressive filling. Returns: the share of a link that the call at @place can get. */
static double
fair_share (const LinkUser *users, int first, int place, const double *seconds)
{
  double level = 0, own_flows = 0; /* the level is the share of one connection */

  for (double last = -1; level > last;) {
    double spare = 1, open_flows = 0;

    last = level;
    for (int i = first; i >= 0; i = users[i].next) {
      const double wanted = users[i].seconds / seconds[users[i].call];
      if (users[i].call == place)
        own_flows = users[i].flows;
      if (users[i].call != place && wanted <= level * users[i].flows)
        spare -= wanted;
      else
        open_flows += users[i].flows;
    }
    level = spare / open_flows;
  }
  return level * own_flows;
}

static void
list_users (TuttiContention *contention, const int *calls, int n_calls)
{
  contention->users.length = 0;
  for (int pass = 0; pass < 2; pass++) {
    for (int place = 0; place < n_calls; place++) {
      const SharedCall *call = &contention->calls.items[calls[place]];
      for (guint k = 0; k < call->loads->len; k++) {
        const TuttiLinkLoad *load = load_at (call, k);
        int *first = &contention->first_user[load->link];
        if (pass == 1)
          *tutti_list_push (contention->users) =
              (LinkUser){ place, *first, load->seconds, load->flows };
        *first = (int) contention->users.length - 1;
      }
    }
  }
}

static gboolean
find_times (TuttiContention *contention, const int *calls, int n_calls, double *seconds,
            GError **error)
{
  double change = INFINITY;

  list_users (contention, calls, n_calls);
  for (int i = 0; i < MAX_ITERATIONS && change > TOLERANCE; i++) {
    change = 0;
    for (int place = 0; place < n_calls; place++) {
      const SharedCall *call = &contention->calls.items[calls[place]];
      const double before = seconds[place];
      double longest = 0;

      for (guint k = 0; k < call->loads->len; k++) {
        const TuttiLinkLoad *load = load_at (call, k);
        longest = MAX (longest, load->seconds / fair_share (contention->users.items,
                                                            contention->first_user[load->link],
                                                            place, seconds));
      }
      if (!respond (call->response, longest, &seconds[place], error))
        return FALSE;
      change = MAX (change, fabs (seconds[place] / before - 1));
    }
  }
  return TRUE;
}

static double
own_seconds (const TuttiContention *contention, int call)
{
  return contention->calls.items[call].response->timing->alone.seconds;
}

const double *
tutti_contention_solve (TuttiContention *contention, const int *calls, int n_calls, GError **error)
{
  g_autoptr (GBytes) key = g_bytes_new (calls, n_calls * sizeof *calls);
  const double *known = g_hash_table_lookup (contention->known, key);

  if (known != NULL)
    return known;

  g_autofree double *times = g_new (double, n_calls + 1);
  for (int i = 0; i < n_calls; i++)
    times[i] = own_seconds (contention, calls[i]);
  if (!find_times (contention, calls, n_calls, times, error))
    return NULL;
  for (int i = 0; i < n_calls; i++)
    times[i] /= own_seconds (contention, calls[i]);
  if (g_hash_table_size (contention->known) >= MAX_KNOWN_SETS)
    g_hash_table_remove_all (contention->known);
  g_hash_table_insert (contention->known, g_steal_pointer (&key), times);
  return g_steal_pointer (&times);
}
