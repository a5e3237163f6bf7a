/* NCCL's and RCCL's topology XML, dumped or written as hints. Rates are those that NCCL reckons
 * with, which are already below the nominal ones. */
#include "base/core/arith.h"
#include "topologies/import/import-private.h"
#include "topologies/import/xml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const xmlNode *pci, *gpu; /* the latter is NULL in hints */
  int pcie_switch;
  double pcie, uplink;
} Gpu;

/* Each port counts as a NIC. A rate that the file does not give is 0. */
typedef struct {
  double speed, pcie;
  gboolean is_direct; /* it reaches the GPUs' memory */
} Port;

typedef struct {
  GArray *devices, *ports;
  int n_cpus, n_pcis, n_switches, n_links, n_stray_links;
  int n_unknown; /* PCI devices that nothing tells the kind of */
  GError *error;
} Machine;

static const xmlNode *
first_child (const xmlNode *node, const char *name)
{
  for (node = node->children; node != NULL && !tutti_xml_is (node, name);)
    node = node->next;
  return node;
}

/* Returns: 0 if it is absent. */
static double
number_of (Machine *machine, const xmlNode *node, const char *name)
{
  const char *text = tutti_xml_attribute (node, name);
  char *end = NULL;
  const double value = g_ascii_strtod (text, &end);

  if (end[strspn (end, " ")] == '\0' && fabs (value) <= 1e9)
    return MAX (value, 0);
  if (machine->error == NULL)
    g_set_error (&machine->error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "line %ld: %s=\"%.40s\" is not a number up to 10^9", xmlGetLineNo (node), name,
                 text);
  return 0;
}

static gboolean
has_class (const xmlNode *node, const char *name, const char *prefix)
{
  return g_ascii_strncasecmp (tutti_xml_attribute (node, name), prefix, strlen (prefix)) == 0;
}

static double
pcie_rate (Machine *machine, const xmlNode *pci)
{
  const double transfers = g_ascii_strtod (tutti_xml_attribute (pci, "link_speed"), NULL);
  const double width = number_of (machine, pci, "link_width");
  const double a_lane = transfers == 2.5                    ? 0.1875
                        : transfers == 5                    ? 0.375
                        : transfers >= 8 && transfers < 1e3 ? transfers * 0.09375
                                                            : 0.75;

  return (width > 0 ? width : 16) * a_lane * 1e9;
}

static double
least_of (double known, double rate)
{
  return known > 0 ? MIN (known, rate) : rate;
}

/* @nic is NULL in hints. */
static void
add_nic (Machine *machine, const xmlNode *nic, double pcie)
{
  const guint before = machine->ports->len;
  Port port = { .pcie = pcie };

  for (const xmlNode *net = nic != NULL ? nic->children : NULL; net != NULL; net = net->next) {
    if (!tutti_xml_is (net, "net"))
      continue;
    port.speed = number_of (machine, net, "speed") * 1e6 / 8;
    port.is_direct = number_of (machine, net, "gdr") > 0;
    g_array_append_val (machine->ports, port);
  }
  if (machine->ports->len == before)
    g_array_append_val (machine->ports, port);
}

/* @above has the topmost switch, and the slowest link below that. */
static void
walk (Machine *machine, const xmlNode *parent, Gpu above)
{
  for (const xmlNode *node = parent->children; node != NULL; node = node->next) {
    if (tutti_xml_is (node, "nic") && tutti_xml_is (parent, "cpu"))
      add_nic (machine, node, 0);
    if (!tutti_xml_is (node, "pci"))
      continue;

    Gpu here = { node, first_child (node, "gpu"), above.pcie_switch,
                 MIN (above.pcie, pcie_rate (machine, node)), above.uplink };
    machine->n_pcis++;
    if (here.gpu != NULL || has_class (node, "class", "0x03") || has_class (node, "class", "0x12"))
      g_array_append_val (machine->devices, here);
    else if (first_child (node, "nic") != NULL || has_class (node, "class", "0x02"))
      add_nic (machine, first_child (node, "nic"), here.pcie);
    else if (first_child (node, "pci") == NULL)
      machine->n_unknown += *tutti_xml_attribute (node, "class") == '\0';
    else if (above.pcie_switch < 0)
      here = (Gpu){ .pcie_switch = machine->n_switches++, .pcie = INFINITY, .uplink = here.pcie };
    walk (machine, node, here);
  }
}

static double
link_rate (Machine *machine, const xmlNode *gpu, const xmlNode *link)
{
  if (tutti_xml_is (link, "xgmi")) {
    const char *chip =
        tutti_xml_attribute (gpu, "gcn") + strspn (tutti_xml_attribute (gpu, "gcn"), "gfx");
    return g_str_has_prefix (chip, "94") || g_str_has_prefix (chip, "95")     ? 48e9
           : g_str_has_prefix (chip, "90a") || g_str_has_prefix (chip, "910") ? 36e9
                                                                              : 24e9;
  }

  const double capability = number_of (machine, gpu, "sm");
  return capability >= 100  ? 40.1e9
         : capability >= 90 ? 20.6e9
         : capability == 86 ? 12e9
         : capability >= 70 ? 20e9
                            : 18e9;
}

static int
find_device (const Machine *machine, const char *bus_id)
{
  for (guint i = 0; i < machine->devices->len; i++)
    if (g_ascii_strcasecmp (
            tutti_xml_attribute (g_array_index (machine->devices, Gpu, i).pci, "busid"), bus_id) ==
        0)
      return (int) i;
  return -1;
}

static void
add_device (Machine *machine, int index, TuttiImportedNode *node)
{
  const Gpu *device = &g_array_index (machine->devices, Gpu, index);

  node->pcie_switch[index] = device->pcie_switch;
  if (*tutti_xml_attribute (device->pci, "link_speed") == '\0')
    node->why_pcie = "the file gives no link_speed, and NCCL then reckons with PCIe 3";
  node->pcie = least_of (node->pcie, device->pcie);
  node->uplink = device->uplink > 0 ? least_of (node->uplink, device->uplink) : node->uplink;
  for (const xmlNode *link = device->gpu != NULL ? device->gpu->children : NULL; link != NULL;
       link = link->next) {
    if (!tutti_xml_is (link, "nvlink") && !tutti_xml_is (link, "xgmi"))
      continue;
    const double rate = number_of (machine, link, "count") * link_rate (machine, device->gpu, link);
    const int peer = find_device (machine, tutti_xml_attribute (link, "target"));
    machine->n_links++;
    if (has_class (link, "tclass", "0x068000"))
      node->port[index] += rate;
    else if (peer >= 0 && peer != index)
      node->direct[index][peer] += rate;
    else
      machine->n_stray_links++;
  }
}

static int
compare_devices (const void *a, const void *b)
{
  const xmlNode *x = ((const Gpu *) a)->gpu, *y = ((const Gpu *) b)->gpu;
  const long first = x != NULL ? strtol (tutti_xml_attribute (x, "dev"), NULL, 10) : G_MAXLONG;
  const long second = y != NULL ? strtol (tutti_xml_attribute (y, "dev"), NULL, 10) : G_MAXLONG;

  return TUTTI_COMPARE (first, second);
}

static void
put_inside (TuttiImport *import, const Machine *machine, const TuttiImportedNode *node)
{
  const gboolean is_hint = g_array_index (machine->devices, Gpu, 0).gpu == NULL;

  if (machine->n_stray_links > 0)
    tutti_import_remark (import, "%d of its links lead to no other GPU or switch, and are left out",
                         machine->n_stray_links);
  if (is_hint && tutti_import_knows (import, "intra.kind")) {
    tutti_import_remark (import, "hints name no NVLinks, so the links inside a node are kept");
    return;
  }
  if (is_hint)
    tutti_import_remark (import, "hints name no NVLinks, so the GPUs get PCIe alone; if they have "
                                 "more, take a preset that does as the base cluster");
  tutti_import_node (import, node);
  tutti_import_drop (import, "intra.efficiency");
  tutti_import_drop (import, "intra.uplink_efficiency");
}

static int
compare_falling (const void *a, const void *b)
{
  return TUTTI_COMPARE (*(const double *) b, *(const double *) a);
}

/* A cluster's NICs are all alike, so they are the fastest ports that carry the most at the rate of
 * the slowest among them. That leaves out a port for management, as NCCL's search does. */
static void
put_nics (TuttiImport *import, const Machine *machine)
{
  const Port *ports = (const Port *) machine->ports->data;
  const guint n_ports = machine->ports->len;
  g_autoptr (GArray) sorted = g_array_new (FALSE, FALSE, sizeof (double));
  gboolean has_speeds = FALSE, has_direct = FALSE;

  if (n_ports == 0)
    return;
  for (guint i = 0; i < n_ports; i++) {
    has_speeds |= ports[i].speed > 0;
    has_direct |= ports[i].is_direct && ports[i].speed > 0;
  }
  for (guint i = 0; i < n_ports; i++)
    if (ports[i].is_direct || !has_direct)
      g_array_append_vals (sorted, has_speeds ? &ports[i].speed : &ports[i].pcie, 1);
  g_array_sort (sorted, compare_falling);

  const double *rates = (const double *) sorted->data;
  guint n_used = rates[0] > 0 ? 1 : sorted->len;
  for (guint n = 2; n <= sorted->len; n++)
    if (n * rates[n - 1] > n_used * rates[n_used - 1])
      n_used = n;

  const double rate = rates[n_used - 1];
  tutti_import_number (import, "nic.per_node", n_used);
  if (has_speeds)
    tutti_import_quantity (import, "nic.bandwidth", rate, TUTTI_BYTES_PER_SECOND);
  else if (rate > 0)
    tutti_import_assume_rate (import, "nic.bandwidth", rate,
                              "the file gives only the NICs' PCIe links");
  if (n_used < n_ports)
    tutti_import_remark (import, "%u NICs that are slower or lack GPU Direct RDMA are left out",
                         n_ports - n_used);
  if (rate < rates[0])
    tutti_import_remark (import, "the NICs that count have %g to %g Gb/s; all get the least",
                         rate * 8e-9, rates[0] * 8e-9);
}

/* A dump of a job whose NVLinks span hosts has them all. */
static void
walk_first_host (TuttiImport *import, Machine *machine, const xmlNode *system)
{
  const xmlNode *first = first_child (system, "cpu");
  gboolean has_others = FALSE;

  for (const xmlNode *cpu = first; cpu != NULL; cpu = cpu->next) {
    if (!tutti_xml_is (cpu, "cpu"))
      continue;
    if (!g_str_equal (tutti_xml_attribute (cpu, "host_hash"),
                      tutti_xml_attribute (first, "host_hash"))) {
      has_others = TRUE;
      continue;
    }
    machine->n_cpus++;
    walk (machine, cpu, (Gpu){ .pcie_switch = -1, .pcie = INFINITY });
  }
  if (has_others)
    tutti_import_remark (import, "it has several hosts; all but the first are left out");
}

/* Beside GPUs that NCCL has found, any other display device is not the job's. Those sort last. */
static void
drop_undetected (TuttiImport *import, GArray *devices)
{
  guint n_found = 0;

  while (n_found < devices->len && g_array_index (devices, Gpu, n_found).gpu != NULL)
    n_found++;
  if (n_found == 0 || n_found == devices->len)
    return;
  tutti_import_remark (import, "%u display devices have no <gpu>, and are left out",
                       devices->len - n_found);
  g_array_set_size (devices, n_found);
}

/* Hints may name no more than bus ids, which NCCL looks up on the machine. */
static gboolean
keep_node (TuttiImport *import, const Machine *machine, GError **error)
{
  const char *cause = "no <pci> in it has a <gpu> or a GPU's class, as in a cloud's hints";

  if (!tutti_import_knows (import, "devices_per_node"))
    return tutti_refuse (error,
                         "%s; import the file that NCCL_TOPO_DUMP_FILE gives on the machine, or "
                         "take the node from a preset as the base cluster",
                         cause);
  tutti_import_remark (import, "%s, so the node's GPUs and their links are kept", cause);
  put_nics (import, machine);
  return TRUE;
}

static gboolean
read_system (TuttiImport *import, const xmlNode *system, GError **error)
{
  g_autoptr (GArray) devices = g_array_new (FALSE, FALSE, sizeof (Gpu));
  g_autofree TuttiImportedNode *node = g_new0 (TuttiImportedNode, 1);
  g_autoptr (GArray) ports = g_array_new (FALSE, FALSE, sizeof (Port));
  Machine machine = { .devices = devices, .ports = ports };

  walk_first_host (import, &machine, system);
  g_array_sort (devices, compare_devices);
  drop_undetected (import, devices);
  node->n_devices = devices->len <= TUTTI_MAX_NODE_DEVICES ? (int) devices->len : 0;
  for (int i = 0; i < node->n_devices; i++)
    add_device (&machine, i, node);
  if (!tutti_propagate (error, machine.error))
    return FALSE;
  if (devices->len == 0 && machine.n_pcis > 0)
    return keep_node (import, &machine, error);
  if (node->n_devices == 0)
    return tutti_refuse (error, "it has %u GPUs; a node needs 1 to %d", devices->len,
                         TUTTI_MAX_NODE_DEVICES);
  tutti_import_remark (import, "an NCCL topology: %d cpu, %d pci, %d GPUs, %u NICs, %d GPU links",
                       machine.n_cpus, machine.n_pcis, node->n_devices, ports->len,
                       machine.n_links);
  if (machine.n_unknown > 0)
    tutti_import_remark (import, "%d PCI devices have no class, and are left out",
                         machine.n_unknown);
  if (!tutti_import_resize (import, node->n_devices, error))
    return FALSE;
  put_inside (import, &machine, node);
  put_nics (import, &machine);
  return TRUE;
}

gboolean
tutti_import_nccl (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (xmlDoc) document = tutti_xml_parse (text, error);
  if (document == NULL)
    return FALSE;

  const xmlNode *root = xmlDocGetRootElement (document);
  if (!tutti_xml_is (root, "system"))
    return tutti_refuse (error,
                         "its root is <%.40s>, but that of a topology, which NCCL_TOPO_DUMP_FILE "
                         "gives, is <system>",
                         root->name);
  return read_system (import, root, error);
}
