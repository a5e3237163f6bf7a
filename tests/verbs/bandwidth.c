/* Usage: verbs_bandwidth malloc|registered
 * Prints the MB/s of large sends from rxe1 to rxe0, as the receiver sees them. */
#include "exec/os/clock.h"
#include "tests/exec/rig.h"
#include "tests/verbs/fabric.h"

#define BYTES ((size_t) 16 << 20)
#define N_MESSAGES 4

static void
stream (RigRank *rank)
{
  const gboolean sends = rank->rank == 1;
  g_autofree char *data = g_malloc (BYTES);

  memset (data, sends, BYTES);
  if (g_str_equal (rank->job->data, "registered"))
    tutti_region_add (data, BYTES);
  rig_finish (rank, rig_start_message (rank, 1, data, BYTES));

  const double start = tutti_now ();
  for (int i = 0; i < N_MESSAGES; i++)
    rig_finish (rank, rig_start_message (rank, 1, data, BYTES));
  if (!sends)
    g_print ("%.1f\n", N_MESSAGES * BYTES / (tutti_now () - start) / 1e6);
  g_assert_null (memchr (data, 0, BYTES));
  tutti_region_remove (data, BYTES);
}

int
main (int argc, char **argv)
{
  RigJob job = { .nodes = 2, .per_node = 1, .transport = &tutti_verbs_transport };

  fabric_require ();
  fabric_name_nics ("rxe0;rxe1", NULL);
  job.data = argc > 1 ? argv[1] : "malloc";
  rig_run (job, stream);
  return 0;
}
