#include "exec/bootstrap/card.h"

#include "base/core/arith.h"
#include "base/core/settings.h"
#include "exec/os/machine.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t
hash_text (const char *text)
{
  uint64_t hash = 0;

  for (; *text != '\0'; text++)
    hash = tutti_mix (hash, (unsigned char) *text);
  return hash;
}

static uint64_t
machine_identity (void)
{
  g_autofree char *boot = NULL;

  if (g_file_get_contents ("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
    return hash_text (boot);
  return hash_text (g_get_host_name ());
}

/* Abstract Unix sockets, and so shared memory, reach as far as the network namespace. */
static uint64_t
network_namespace (void)
{
  struct stat status;

  return stat ("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

static void
find_cpus (TuttiCard *card)
{
  cpu_set_t allowed;

  card->n_cpus = g_get_num_processors ();
  if (sched_getaffinity (0, sizeof allowed, &allowed) != 0)
    return;
  card->n_cpus = CPU_COUNT (&allowed);
  card->numa_node = tutti_machine_node_of (&allowed, TUTTI_CPU_FOLDER);
  while (!CPU_ISSET (card->first_cpu, &allowed))
    card->first_cpu++;
}

TuttiCard
tutti_card_of_caller (const char *host_id)
{
  TuttiCard card = { .machine = machine_identity (),
                     .process = getpid (),
                     .numa_node = TUTTI_ANY_NODE };

  if (host_id == NULL)
    host_id = tutti_setting ("TUTTI_HOST_ID");
  if (host_id != NULL && *host_id != '\0')
    card.host = hash_text (host_id);
  else
    card.host = tutti_mix (card.machine, network_namespace ());
  find_cpus (&card);
  return card;
}

gboolean
tutti_card_is_valid (const TuttiCard *card)
{
  return tutti_address_is_valid (&card->local) && card->local.any.sa_family == AF_UNIX &&
         tutti_address_is_valid (&card->network) && card->network.any.sa_family != AF_UNIX &&
         (card->standby.length == 0 ||
          (tutti_address_is_valid (&card->standby) && card->standby.any.sa_family != AF_UNIX));
}

gboolean
tutti_cards_oversubscribed (const TuttiCard *cards, int n_ranks, int rank)
{
  const TuttiCard *own = &cards[rank];
  int neighbours = 0, rivals = 0;

  for (const TuttiCard *card = cards; card < cards + n_ranks; card++) {
    if (card->machine != own->machine)
      continue;
    neighbours++;
    rivals += card->first_cpu == own->first_cpu ||
              (card->first_cpu < own->first_cpu && card->n_cpus > own->n_cpus &&
               card->first_cpu + card->n_cpus > own->first_cpu);
  }
  return rivals > own->n_cpus || neighbours > tutti_machine_cpu_quota ();
}

gboolean
tutti_cards_bound_apart (const TuttiCard *cards, int n_ranks, int rank)
{
  const TuttiCard *own = &cards[rank];
  int n_neighbours = 0;

  for (const TuttiCard *card = cards; card < cards + n_ranks; card++) {
    if (card == own || card->machine != own->machine)
      continue;
    if (card->first_cpu == own->first_cpu)
      return FALSE;
    n_neighbours++;
  }
  return n_neighbours > 0;
}
