#include "tests/fuzz/fuzz.h"
#include "topologies/groups/ranktable.h"

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  GError *error = NULL;
  g_autofree char *text = fuzz_text (data, size);
  g_autoptr (TuttiRankTable) table = tutti_rank_table_parse (text, NULL, &error);

  if (!fuzz_verdict (table != NULL, &error))
    return 0;
  g_assert (table->n_servers > 0 && table->n_servers <= table->n_ranks);
  for (const TuttiTableRank *rank = table->ranks; rank < table->ranks + table->n_ranks; rank++) {
    g_assert (rank->server >= 0 && rank->server < table->n_servers && rank->server_id != NULL);
    g_assert (rank->device >= 0 && rank->host_port >= 0 && rank->host_port <= G_MAXUINT16);
    g_assert (rank->host_ip == NULL || g_hostname_is_ip_address (rank->host_ip));
  }
  return 0;
}
