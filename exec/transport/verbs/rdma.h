/* One rank's RDMA NICs, which all its verbs endpoints share. */
#pragma once

#include "exec/bootstrap/client.h"
#include "exec/transport/core/transport.h"

/* Fails with the reason unless this machine has an RDMA device. It opens none, so the caller may
 * still fork its ranks. */
gboolean tutti_rdma_exists (GError **error);

/* Returns: whether @name, such as "mlx5_0:1", starts with that of an RDMA device here. */
gboolean tutti_rdma_is_device (const char *name);

/* Opens the NICs that the rank may use, and describes them in @rendezvous. Unless they are
 * @required, a machine with none that works gives TRUE and a NULL @rdma. If the rendezvous has
 * the address of an RDMA NIC, that names the NIC, and is taken out. */
gboolean tutti_rdma_open (TuttiRendezvous *rendezvous, gboolean required, TuttiRdma **rdma,
                          GError **error);

/* Keeps the rank's share of the NICs, now that its neighbours are known, and watches them. */
gboolean tutti_rdma_settle (TuttiRdma *rdma, const TuttiCard *cards, int n_ranks,
                            TuttiPoller *poller, GError **error);

/* Close its endpoints first. */
void tutti_rdma_free (TuttiRdma *rdma);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiRdma, tutti_rdma_free)
