#include "topologies/cluster/costs.h"

static gboolean
has_channels (const TuttiTransferOverhead *extra)
{
  return extra->channel > 0 && extra->channels.most > 0;
}

static int
count_channels (const TuttiSendChannels *channels, double bytes)
{
  int n = (int) CLAMP (ceil (bytes / channels->least_part), 1, channels->fair);

  while (bytes / n > channels->most_part && 2 * n <= channels->most)
    n *= 2;
  return n;
}

/* The receiver copies the last chunk out of its buffer only when all of that has come. */
static double
last_chunk_seconds (const TuttiTransferOverhead *extra, double bytes)
{
  if (!has_channels (extra))
    return 0;
  return MIN (bytes / count_channels (&extra->channels, bytes), extra->channels.chunk) /
         extra->channel;
}

double
tutti_transfer_latency (const TuttiCosts *costs, const TuttiTransferOverhead *extra,
                        TuttiDelay delay, double bytes)
{
  const double ramp = (delay.ramp + extra->ramp) * sqrt (bytes) / 1024;

  return (delay.latency + extra->latency + ramp + last_chunk_seconds (extra, bytes)) *
         (1 - costs->hidden);
}

double
tutti_transfer_rate (const TuttiTransferOverhead *extra, double bytes)
{
  if (!has_channels (extra))
    return extra->rate;

  const double rate = count_channels (&extra->channels, bytes) * extra->channel;
  return extra->rate > 0 ? MIN (rate, extra->rate) : rate;
}
