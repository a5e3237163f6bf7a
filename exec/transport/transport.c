#include "exec/transport/core/transport.h"

#include "base/text/names.h"

const TuttiTransport *const tutti_transports[] = { &tutti_shm_transport, &tutti_verbs_transport,
                                                   &tutti_tcp_transport, NULL };

gboolean
tutti_transport_find (const char *name, const TuttiTransport **transport, GError **error)
{
  static const char *const names[] = { "auto", "shm", "tcp", "verbs", NULL };
  const int index = tutti_names_find (names, name, "transport", error);

  *transport = NULL;
  if (index <= 0)
    return index == 0;
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (g_str_equal (tutti_transports[i]->name, names[index]))
      *transport = tutti_transports[i];
  if (*transport == NULL || (*transport)->exists == NULL || (*transport)->exists (error))
    return TRUE;
  g_prefix_error (error, "cannot use %s: ", names[index]);
  return FALSE;
}

const TuttiTransport *
tutti_transport_between (const TuttiTransport *wanted, const TuttiCard *a, const TuttiCard *b)
{
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if ((wanted == NULL || wanted == tutti_transports[i]) && tutti_transports[i]->joins (a, b))
      return tutti_transports[i];
  return NULL;
}
