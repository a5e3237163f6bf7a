/* An AllReduce of one's own: the mesh inside each node, a ring or a tree between nodes, and the
 * data in several strands, so that one can cross the fabric while another is still on the mesh. */
#include <tutti/plugin.h>

enum { NODE, FABRIC };
enum { STRANDS, TREE };

static void
write_loop (TuttiPluginLoop *loop)
{
  const int strands = (int) loop->parameters[STRANDS];
  const char *between_nodes = loop->parameters[TREE] == 1 ? "double-tree" : "ring";

  for (int i = 0; i < strands; i++) {
    const TuttiSpan strand = loop->slice (loop->data, strands, i);
    const TuttiSpan mine = loop->reduce_scatter (loop, "mesh", NODE, strand);

    loop->all_reduce (loop, between_nodes, FABRIC, mine);
    loop->all_gather (loop, "mesh", NODE, strand);
  }
}

const TuttiPlugin tutti_plugin = {
  .version = TUTTI_PLUGIN_VERSION,
  .summary = "mesh inside the node, ring or tree between nodes",
  .operators = "allreduce",
  .write_loop = write_loop,
  .levels = 2,
  .loops_in_flight = 2,
  .parameters = {
    [STRANDS] = { "strands", "pieces that each loop is cut into", 4, { 1, 2, 4, 8 } },
    [TREE] = { "tree", "1 for trees between nodes, 0 for a ring", 2, { 0, 1 } },
  },
};
