#include "exec/probe/traffic.h"

#include "algos/schedule/builder.h"

static TuttiRange
part (TuttiBuilder *builder, const TuttiTraffic *traffic, TuttiBuffer buffer, int index)
{
  const uint64_t count = traffic->bytes / sizeof (float);

  return tutti_builder_range (builder, buffer, traffic->offset / sizeof (float) + index * count,
                              count);
}

static void
write_transfers (TuttiBuilder *builder, const TuttiTraffic *traffic, int round)
{
  const int rank = tutti_builder_call (builder)->rank;

  for (const TuttiPair *pair = traffic->pairs; pair < traffic->pairs + traffic->n_pairs; pair++) {
    const TuttiPeer from = { .rank = pair->from }, to = { .rank = pair->to };

    if (pair->from == rank)
      tutti_builder_send (builder, to, part (builder, traffic, TUTTI_INPUT, round));
    else if (pair->to == rank)
      tutti_builder_recv (builder, from, part (builder, traffic, TUTTI_OUTPUT, round));
  }
}

static void
write_echo (TuttiBuilder *builder, const TuttiTraffic *traffic)
{
  const int rank = tutti_builder_call (builder)->rank;
  const TuttiRange ball = part (builder, traffic, TUTTI_OUTPUT, 0);

  for (const TuttiPair *pair = traffic->pairs; pair < traffic->pairs + traffic->n_pairs; pair++) {
    const TuttiPeer from = { .rank = pair->from }, to = { .rank = pair->to };

    if (pair->from == rank) {
      tutti_builder_send (builder, to, ball);
      tutti_builder_recv (builder, to, ball);
    } else if (pair->to == rank) {
      tutti_builder_recv (builder, from, ball);
      tutti_builder_send (builder, from, ball);
    }
  }
}

static void
write_local (TuttiBuilder *builder, const TuttiTraffic *traffic, int round)
{
  const TuttiRange target = part (builder, traffic, TUTTI_OUTPUT, round);
  TuttiRange sources[2] = { part (builder, traffic, TUTTI_INPUT, round) };

  if (traffic->kind == TUTTI_TRAFFIC_COPY) {
    tutti_builder_copy (builder, target, sources[0]);
    return;
  }
  sources[1] = part (builder, traffic, TUTTI_INPUT, traffic->rounds + round);
  tutti_builder_reduce (builder, target, sources, G_N_ELEMENTS (sources));
}

static void
write_rounds (TuttiBuilder *builder, uint64_t loop G_GNUC_UNUSED, void *state)
{
  const TuttiTraffic *traffic = state;

  for (int round = 0; round < traffic->rounds; round++)
    if (traffic->kind == TUTTI_TRAFFIC_ECHO)
      write_echo (builder, traffic);
    else if (traffic->kind == TUTTI_TRAFFIC_MOVE)
      write_transfers (builder, traffic, round);
    else
      write_local (builder, traffic, round);
}

uint64_t
tutti_traffic_extent (const TuttiTraffic *traffic)
{
  const gboolean adds = traffic->kind == TUTTI_TRAFFIC_REDUCE;

  return MAX (traffic->span, traffic->bytes * traffic->rounds * (adds ? 2 : 1));
}

TuttiSchedule *
tutti_traffic_schedule (const TuttiTraffic *traffic, int rank, int n_ranks)
{
  const TuttiCall call = { .op = TUTTI_ALLREDUCE,
                           .dtype = TUTTI_FP32,
                           .redop = TUTTI_SUM,
                           .rank = rank,
                           .n_ranks = n_ranks,
                           .count = tutti_traffic_extent (traffic) / sizeof (float) };
  const TuttiWriter writer = { .n_loops = 1,
                               .window = 1,
                               .write = write_rounds,
                               .state = g_memdup2 (traffic, sizeof *traffic),
                               .free_state = g_free };
  TuttiSchedule *schedule = tutti_schedule_new (&call, &writer);

  tutti_schedule_keep (schedule, G_MAXUINT32);
  return schedule;
}
