#include "exec/api/record.h"

#include "base/core/arith.h"
#include "base/core/settings.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/clock.h"

/* A framework's first session may hold only some of the ranks that its launcher started. */
gboolean
tutti_record_begin (TuttiSession *session, GError **error)
{
  TUTTI_LOCK_DEVICE (session->device);
  const char *folder = tutti_setting ("TUTTI_RECORD");
  TuttiRendezvous job = session->bootstrap.rendezvous;
  TuttiLaunch launch;

  if (folder == NULL || session->device->recorder != NULL)
    return TRUE;
  if (tutti_is_launched () && tutti_launch_read (&launch, NULL) &&
      launch.rendezvous.n_ranks >= job.n_ranks)
    job = launch.rendezvous;
  session->device->recorder = tutti_recorder_new (folder, job.rank, job.n_ranks, error);
  if (session->device->recorder == NULL)
    g_prefix_error (error, "TUTTI_RECORD: ");
  return session->device->recorder != NULL;
}

void
tutti_record_flush (TuttiDevice *device)
{
  TUTTI_LOCK_DEVICE (device);
  g_autoptr (GError) error = NULL;

  if (device->recorder != NULL && !tutti_recorder_flush (device->recorder, &error))
    tutti_say ("TUTTI_RECORD: %s", error->message);
}

/* A communicator's id is unique in its session, and where rank 0 listens tells sessions apart. */
void
tutti_record_call (const TuttiCommunicator *comm, const TuttiCall *call, double start)
{
  const TuttiCard *first = tutti_engine_card (comm->session->engine, 0);
  const guint8 *address = (const guint8 *) &first->local;
  uint64_t group = tutti_mix (tutti_mix (comm->id, first->machine), first->process);

  if (tutti_engine_size (comm->session->engine) == 1)
    group = tutti_mix (group, comm->device->id);
  for (size_t i = 0; i < first->local.length; i++)
    group = tutti_mix (group, address[i]);
  tutti_recorder_add (comm->device->recorder, group, call, start, tutti_now ());
}
