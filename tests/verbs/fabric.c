#include "tests/verbs/fabric.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* For the bridge to forward again, and the GID to be back. */
#define SETTLING_US 200000

void
fabric_require (void)
{
  if (g_file_test ("/run/tutti-vm/booted", G_FILE_TEST_EXISTS))
    return;
  g_printerr ("SKIPPED: run this through scripts/rigs/softroce/vm.sh\n");
  exit (77);
}

static void
set_variable (const char *name, const char *value)
{
  if (value != NULL)
    g_setenv (name, value, TRUE);
  else
    g_unsetenv (name);
}

void
fabric_name_nics (const char *primary, const char *standby)
{
  set_variable ("TUTTI_RDMA_NICS", primary);
  set_variable ("TUTTI_STANDBY_NICS", standby);
}

/* The same as `ip link set`, which takes too long to start for a seeded moment. */
static void
set_link (FabricFault fault, int device, gboolean works)
{
  const int fd = socket (AF_INET, SOCK_DGRAM, 0);
  struct ifreq request = { 0 };

  g_snprintf (request.ifr_name, IFNAMSIZ, fault == FABRIC_NIC ? "nic%d" : "sw%d", device);
  if (fault == FABRIC_SILENCE) {
    request.ifr_ifindex = (int) if_nametoindex (request.ifr_name);
    g_strlcpy (request.ifr_name, "switch", IFNAMSIZ);
    g_assert_no_errno (ioctl (fd, works ? SIOCBRADDIF : SIOCBRDELIF, &request));
  } else {
    g_assert_no_errno (ioctl (fd, SIOCGIFFLAGS, &request));
    request.ifr_flags = (short) (works ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
    g_assert_no_errno (ioctl (fd, SIOCSIFFLAGS, &request));
  }
  close (fd);
}

void
fabric_break (FabricFault fault, int device)
{
  set_link (fault, device, FALSE);
}

static char *
read_text (const char *path)
{
  char *text = NULL;

  g_assert_true (g_file_get_contents (path, &text, NULL, NULL));
  return text;
}

static gboolean
says (const char *folder, int device, const char *file, const char *wanted)
{
  g_autofree char *path = g_strdup_printf ("/sys/class/%s%d/%s", folder, device, file);
  g_autofree char *text = read_text (path);

  return strstr (text, wanted) != NULL;
}

void
fabric_mend (FabricFault fault, int device)
{
  set_link (fault, device, TRUE);
  while (!says ("infiniband/rxe", device, "ports/1/state", "ACTIVE") ||
         !says ("net/sw", device, "brport/state", "3") ||
         !says ("net/nic", device, "operstate", "up"))
    g_usleep (10000);
  g_usleep (SETTLING_US);
}

FabricCounters
fabric_counters (void)
{
  FabricCounters counters;

  for (int i = 0; i < FABRIC_N_DEVICES; i++) {
    g_autofree char *path = g_strdup_printf ("/sys/class/net/nic%d/statistics/tx_bytes", i);
    g_autofree char *text = read_text (path);
    counters.sent[i] = g_ascii_strtoull (text, NULL, 10);
  }
  return counters;
}

FabricCounters
fabric_sent_since (const FabricCounters *before)
{
  FabricCounters counters = fabric_counters ();

  for (int i = 0; i < FABRIC_N_DEVICES; i++)
    counters.sent[i] -= before->sent[i];
  return counters;
}
