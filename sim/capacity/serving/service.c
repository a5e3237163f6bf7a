#include "sim/capacity/serving/service.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/capacity/step/passes.h"
#include "topologies/network/tiers.h"

#include <math.h>

int
tutti_serving_least_dp (int tp, int ep)
{
  return ep / tutti_gcd (tp, ep);
}

static gboolean
admits (int wanted, int value)
{
  return wanted == TUTTI_OPEN || wanted == value;
}

/* Adds to @layouts those with @pp stages that fit. Left open, a tensor group stays in a domain. */
static void
list_layouts (const TuttiServingSearch *search, const TuttiCluster *cluster, int pp,
              GArray *layouts, double *least_memory)
{
  const TuttiTraining *wanted = &search->wanted.layout;
  const int n_experts = MAX (wanted->model->n_experts, 1), per_node = cluster->devices_per_node;
  TuttiServing each = search->wanted;
  TuttiTraining *layout = &each.layout;

  layout->pp = pp;
  for (layout->tp = 1; layout->tp <= MAX (wanted->model->heads, 1); layout->tp++) {
    if (wanted->tp == TUTTI_OPEN ? layout->tp > tutti_domain_size (cluster)
                                 : layout->tp != wanted->tp)
      continue;
    for (layout->ep = 1; layout->ep <= n_experts; layout->ep++) {
      layout->dp =
          wanted->dp == TUTTI_OPEN ? tutti_serving_least_dp (layout->tp, layout->ep) : wanted->dp;
      if (!admits (wanted->ep, layout->ep) || !tutti_serving_check (&each, NULL))
        continue;

      const int n_devices = tutti_serving_devices (&each);
      if (n_devices > search->most_devices ||
          MAX (n_devices, per_node) % MIN (n_devices, per_node) != 0)
        continue;

      const TuttiServingMemory memory = tutti_serving_memory (&each, cluster);
      *least_memory = MIN (*least_memory, memory.total);
      if (memory.max_batch >= MAX (each.batch, 1))
        g_array_append_val (layouts, each);
    }
  }
}

static double
rate_a_device (const TuttiInstance *instance)
{
  return tutti_instance_rate (instance) / tutti_serving_devices (&instance->serving);
}

static int
compare_instances (const void *a, const void *b)
{
  return TUTTI_COMPARE (rate_a_device (b), rate_a_device (a));
}

/* Stages add to every latency, so left open there are only as few as make the model fit. */
static GArray *
list_fitting (const TuttiServingSearch *search, const TuttiCluster *cluster, GError **error)
{
  g_autoptr (GArray) layouts = g_array_new (FALSE, FALSE, sizeof (TuttiServing));
  const TuttiTraining *wanted = &search->wanted.layout;
  double least_memory = INFINITY;

  if (wanted->ep > 1 && wanted->model->n_experts == 0)
    return tutti_refuse_null (error, "ep %d needs a model with experts, and %s has none",
                              wanted->ep, wanted->model->name);
  for (int pp = 1; pp <= wanted->model->n_layers && layouts->len == 0; pp++)
    if (admits (wanted->pp, pp))
      list_layouts (search, cluster, pp, layouts, &least_memory);
  if (layouts->len > 0)
    return g_steal_pointer (&layouts);
  if (isinf (least_memory))
    return tutti_refuse_null (error,
                              "no layout of up to %d devices divides this model; change the "
                              "number of nodes or the degrees given",
                              search->most_devices);
  return tutti_refuse_null (error,
                            "no layout fits on up to %d devices of %.0f GB: the least needs %.0f "
                            "GB a device; raise the number of nodes, or lower the batch",
                            search->most_devices, cluster->device.memory / 1e9,
                            ceil (least_memory / 1e9));
}

GArray *
tutti_search_instances (const TuttiServingSearch *search, const TuttiSetup *setup, GError **error)
{
  g_autoptr (GArray) layouts = list_fitting (search, setup->cluster, error);
  g_autoptr (GArray) instances = g_array_new (FALSE, FALSE, sizeof (TuttiInstance));
  double least_prefill = INFINITY, least_token = INFINITY;

  if (layouts == NULL)
    return NULL;
  for (guint i = 0; i < layouts->len; i++) {
    TuttiInstance instance;

    search->progress ((double) i / layouts->len, "predicting layouts");
    if (!tutti_instance_predict (&g_array_index (layouts, TuttiServing, i), setup, &instance,
                                 error))
      return NULL;
    least_prefill = MIN (least_prefill, instance.lone_prefill);
    least_token = MIN (least_token, instance.steady_token);
    if (tutti_instance_meets_limits (&instance))
      g_array_append_val (instances, instance);
  }
  g_array_sort (instances, compare_instances);
  if (instances->len > 0)
    return g_steal_pointer (&instances);
  if (search->wanted.max_token_time > 0 && least_token > search->wanted.max_token_time)
    return tutti_refuse_null (error, "no layout gives a token in %.3g ms; the best takes %.3g ms",
                              search->wanted.max_token_time * 1e3, least_token * 1e3);
  return tutti_refuse_null (
      error, "no layout meets the limits; the earliest first token takes %.3g s", least_prefill);
}

/* The pools are on different nodes, and each device sends to its like in the other. */
static gboolean
time_transfer (const TuttiSetup *setup, int n_devices, double bytes, double *seconds,
               GError **error)
{
  const int per_node = setup->cluster->devices_per_node;
  const int stride = (n_devices + per_node - 1) / per_node * per_node;
  const TuttiRequest request =
      tutti_step_request (TUTTI_SENDRECV, (TuttiShape){ 2, stride }, MAX (bytes, 1));
  g_autoptr (TuttiCluster) cluster = tutti_serving_cluster (setup->cluster, 2 * stride, error);
  TuttiSetup both = *setup;

  if (cluster == NULL)
    return FALSE;
  both.cluster = cluster;

  g_autoptr (TuttiTimes) times = tutti_times_new (&both, FALSE);
  const TuttiTiming *timing = tutti_times_get (times, &request, error);
  if (timing != NULL)
    *seconds = timing->alone.seconds;
  return timing != NULL;
}

/* The transfer lasts as long as the device with the largest share needs. It runs beside
 * computation, so it limits a pool only if that device's link is always busy. */
static gboolean
balance_pools (const TuttiInstance *prefill, const TuttiInstance *decode, const TuttiSetup *setup,
               TuttiService *service, GError **error)
{
  const TuttiInstance *const pools[] = { prefill, decode };
  const int sizes[] = { tutti_serving_devices (&prefill->serving),
                        tutti_serving_devices (&decode->serving) };
  double seconds[2], rates[2];

  for (int i = 0; i < 2; i++) {
    if (!time_transfer (setup, MAX (sizes[0], sizes[1]), pools[i]->memory.prompt, &seconds[i],
                        error))
      return tutti_fail_at (error, "between the pools: ");
    rates[i] = MIN (tutti_instance_rate (pools[i]), pools[i]->serving.layout.dp / seconds[i]);
  }

  const double n_prefills = rates[1] / rates[0];
  *service = (TuttiService){
    *decode, *prefill, MAX (seconds[0], seconds[1]), n_prefills, sizes[1] + n_prefills * sizes[0],
    rates[1]
  };
  return TRUE;
}

gboolean
tutti_service_meets_limits (const TuttiService *service)
{
  TuttiInstance with_transfer = service->prefill;

  with_transfer.lone_prefill += service->transfer;
  return tutti_instance_meets_limits (&with_transfer) &&
         tutti_instance_meets_limits (&service->decode);
}

/* The best of @prefills that is quick enough with the transfer too, or else the quickest. */
static gboolean
choose_prefill (const GArray *prefills, const TuttiInstance *decode, const TuttiSetup *setup,
                TuttiService *chosen, GError **error)
{
  for (guint i = 0; i < prefills->len && (i == 0 || !tutti_service_meets_limits (chosen)); i++) {
    TuttiService each;

    if (!balance_pools (&g_array_index (prefills, TuttiInstance, i), decode, setup, &each, error))
      return FALSE;
    if (i == 0 ||
        each.prefill.lone_prefill + each.transfer < chosen->prefill.lone_prefill + chosen->transfer)
      *chosen = each;
  }
  return TRUE;
}

static int
compare_services (const void *left, const void *right)
{
  const TuttiService *a = left, *b = right;
  const int by_limits = tutti_service_meets_limits (b) - tutti_service_meets_limits (a);

  return by_limits != 0 ? by_limits
                        : TUTTI_COMPARE (b->rate / b->n_devices, a->rate / a->n_devices);
}

GArray *
tutti_services_list (const GArray *instances, const GArray *prefills, const TuttiSetup *setup,
                     GError **error)
{
  g_autoptr (GArray) services = g_array_new (FALSE, FALSE, sizeof (TuttiService));

  for (guint i = 0; i < instances->len; i++) {
    const TuttiInstance *instance = &g_array_index (instances, TuttiInstance, i);
    TuttiService service = { *instance, *instance,
                             .n_devices = tutti_serving_devices (&instance->serving),
                             .rate = tutti_instance_rate (instance) };

    if (prefills != NULL && !choose_prefill (prefills, instance, setup, &service, error))
      return NULL;
    g_array_append_val (services, service);
  }
  g_array_sort (services, compare_services);
  return g_steal_pointer (&services);
}
