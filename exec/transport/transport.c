#include "exec/transport/core/transport.h"

#include "base/core/error.h"
#include "base/text/names.h"

const TuttiTransport *const tutti_transports[] = { &tutti_shm_transport, &tutti_verbs_transport,
                                                   &tutti_tcp_transport, NULL };

gboolean
tutti_transport_find (const char *name, const TuttiTransport **transport, GError **error)
{
  static const char *const names[] = { "auto", "shm", "tcp", "verbs", NULL };
  static const TuttiTransport *const named[] = { NULL, &tutti_shm_transport, &tutti_tcp_transport,
                                                 &tutti_verbs_transport };
  const int index = tutti_names_find (names, name, "transport", error);

  if ((*transport = named[MAX (index, 0)]) == NULL)
    return index == 0;
  return (*transport)->exists == NULL || (*transport)->exists (error) ||
         tutti_fail_at (error, "cannot use %s: ", names[index]);
}

const TuttiTransport *
tutti_transport_between (const TuttiTransport *wanted, const TuttiCard *a, const TuttiCard *b)
{
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if ((wanted == NULL || wanted == tutti_transports[i]) && tutti_transports[i]->joins (a, b))
      return tutti_transports[i];
  return NULL;
}
