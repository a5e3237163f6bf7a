/* From XML to steps. The parser streams, and stops at a DOCTYPE, so it never expands an entity or
 * opens another file. */
#include "algos/msccl/program.h"

#include "base/core/error.h"
#include "base/text/names.h"

#include <libxml/SAX2.h>
#include <libxml/parser.h>

enum {
  MAX_RANKS = 4096,
  MAX_STEPS = 1 << 20,
  MAX_CHUNKS = 1 << 23, /* in all ranks' buffers; and in all steps */
  MAX_CHANNEL = 0xffff,
  FEED_BYTES = 1 << 16,
};

typedef struct {
  MscclProgram *program;
  xmlParserCtxtPtr parser;
  GError *error;
  int depth;
  const char *element;
  const xmlChar **attributes; /* five pointers each: name, prefix, URI, value and its end */
  int n_attributes;
  gboolean *has_rank;
  int n_scratch_chunks, n_chunks_moved;
  MscclStep shared; /* what the steps of the current block have in common */
} Reader;

static const char *const step_types[] = { "s",    "r",   "rcs", "rrc", "rrs",
                                          "rrcs", "cpy", "re",  "nop", NULL };
static const unsigned step_effects[] = {
  MSCCL_READS_SOURCE | MSCCL_SENDS,
  MSCCL_RECEIVES | MSCCL_WRITES,
  MSCCL_RECEIVES | MSCCL_WRITES | MSCCL_SENDS,
  MSCCL_RECEIVES | MSCCL_READS_SOURCE | MSCCL_WRITES,
  MSCCL_RECEIVES | MSCCL_READS_SOURCE | MSCCL_SENDS,
  MSCCL_RECEIVES | MSCCL_READS_SOURCE | MSCCL_WRITES | MSCCL_SENDS,
  MSCCL_READS_SOURCE | MSCCL_WRITES,
  MSCCL_READS_SOURCE | MSCCL_READS_TARGET | MSCCL_WRITES,
  0,
};

/* Keeps the first error only, so that an element's attributes can be read without a check each. */
static void G_GNUC_PRINTF (2, 3) refuse (Reader *reader, const char *format, ...)
{
  va_list arguments;

  if (reader->error != NULL)
    return;
  va_start (arguments, format);
  reader->error = g_error_new_valist (TUTTI_ERROR, TUTTI_ERROR_INPUT, format, arguments);
  va_end (arguments);
  g_prefix_error (&reader->error, "%s:%d: ", reader->program->path,
                  xmlSAX2GetLineNumber (reader->parser));
}

static const xmlChar **
find_attribute (const Reader *reader, const char *name)
{
  for (size_t i = 0; i < (size_t) reader->n_attributes; i++)
    if (g_ascii_strcasecmp ((const char *) reader->attributes[5 * i], name) == 0)
      return &reader->attributes[5 * i];
  return NULL;
}

static char *
read_text (Reader *reader, const char *name)
{
  const xmlChar **attribute = find_attribute (reader, name);

  if (attribute == NULL) {
    refuse (reader, "<%s> lacks the attribute %s", reader->element, name);
    return g_strdup ("");
  }
  char *text = g_strndup ((const char *) attribute[3], attribute[4] - attribute[3]);
  return g_strstrip (text);
}

/* Returns: @least after an error. */
static int
read_number (Reader *reader, const char *name, int least, int most)
{
  g_autofree char *text = read_text (reader, name);
  gint64 number = least;

  if (!g_ascii_string_to_signed (text, 10, least, most, &number, NULL))
    refuse (reader, "<%s> has %s=\"%.40s\"; expected a whole number from %d to %d", reader->element,
            name, text, least, most);
  return (int) number;
}

static int
read_optional (Reader *reader, const char *name, int least, int most, int default_value)
{
  return find_attribute (reader, name) != NULL ? read_number (reader, name, least, most)
                                               : default_value;
}

/* Returns: 0 after an error. */
static int
read_name (Reader *reader, const char *name, const char *const *names)
{
  g_autofree char *text = read_text (reader, name);

  for (int i = 0; names[i] != NULL; i++)
    if (tutti_names_equal (text, names[i]))
      return i;

  g_autofree char *list = g_strjoinv (", ", (char **) names);
  refuse (reader, "<%s> has %s=\"%.40s\"; expected one of %s", reader->element, name, text, list);
  return 0;
}

static void
read_algo (Reader *reader)
{
  static const char *const names[] = { "allreduce", "allgather", "reduce_scatter", "alltoall",
                                       NULL };
  static const TuttiOperator operators[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER,
                                             TUTTI_ALLTOALL };
  MscclProgram *program = reader->program;

  program->op = operators[read_name (reader, "coll", names)];
  program->n_ranks = read_number (reader, "ngpus", 1, MAX_RANKS);
  program->in_place = read_number (reader, "inplace", 0, 1);
  program->out_of_place = read_optional (reader, "outofplace", 0, 1, !program->in_place);
  if (!program->in_place && !program->out_of_place)
    refuse (reader, "<algo> has inplace=\"0\" and outofplace=\"0\", so it serves no call");

  const int n_chunks = read_number (reader, "nchunksperloop", 1, MAX_CHUNKS / 2 / program->n_ranks);
  if (program->op != TUTTI_ALLREDUCE && n_chunks % program->n_ranks != 0)
    refuse (reader, "<algo> has nchunksperloop=\"%d\"; %s needs a multiple of ngpus", n_chunks,
            tutti_operator_names[program->op]);
  program->block_chunks = program->op == TUTTI_ALLREDUCE ? n_chunks : n_chunks / program->n_ranks;
  program->n_chunks[TUTTI_INPUT] =
      program->op == TUTTI_ALLGATHER ? program->block_chunks : n_chunks;
  program->n_chunks[TUTTI_OUTPUT] =
      program->op == TUTTI_REDUCESCATTER ? program->block_chunks : n_chunks;
  reader->has_rank = g_new0 (gboolean, program->n_ranks);
}

static void
read_gpu (Reader *reader)
{
  int *n_chunks = reader->program->n_chunks;
  const int n_ranks = reader->program->n_ranks;
  const int rank = read_number (reader, "id", 0, n_ranks - 1);

  if (reader->has_rank[rank])
    refuse (reader, "a second <gpu> has id=\"%d\"", rank);
  reader->has_rank[rank] = TRUE;
  reader->shared.rank = rank;
  reader->n_scratch_chunks =
      read_optional (reader, "s_chunks", 0,
                     MAX_CHUNKS / n_ranks - n_chunks[TUTTI_INPUT] - n_chunks[TUTTI_OUTPUT], 0);
  n_chunks[TUTTI_SCRATCH] = MAX (n_chunks[TUTTI_SCRATCH], reader->n_scratch_chunks);
}

static int
read_peer (Reader *reader, const char *name)
{
  const int peer = read_number (reader, name, MSCCL_NONE, reader->program->n_ranks - 1);

  if (peer == reader->shared.rank)
    refuse (reader, "<tb> has %s=\"%d\", which is its own rank", name, peer);
  return peer;
}

static void
read_tb (Reader *reader)
{
  reader->shared.block = read_number (reader, "id", 0, MAX_STEPS);
  reader->shared.send_peer = read_peer (reader, "send");
  reader->shared.recv_peer = read_peer (reader, "recv");
  reader->shared.channel = read_number (reader, "chan", 0, MAX_CHANNEL);
}

static MscclOperand
read_operand (Reader *reader, const char *buffer_name, const char *offset_name, int count)
{
  static const char *const buffers[] = { "i", "o", "s", NULL };
  const TuttiBuffer buffer = read_name (reader, buffer_name, buffers);
  const int offset = read_number (reader, offset_name, 0, MAX_CHUNKS);
  const int n_chunks =
      buffer == TUTTI_SCRATCH ? reader->n_scratch_chunks : reader->program->n_chunks[buffer];

  if (offset + count > n_chunks)
    refuse (reader, "<step> with %s=\"%d\" and cnt=\"%d\" overruns the %d chunks of rank %d's %s",
            offset_name, offset, count, n_chunks, reader->shared.rank, tutti_buffer_names[buffer]);
  return (MscclOperand){ buffer, offset };
}

static void
read_step (Reader *reader)
{
  MscclProgram *program = reader->program;
  MscclStep step = reader->shared;
  const int type = read_name (reader, "type", step_types);
  char label[48];

  step.line = xmlSAX2GetLineNumber (reader->parser);
  step.index = read_number (reader, "s", 0, MAX_STEPS);
  step.effects = step_effects[type];
  step.count = step.effects != 0 ? read_number (reader, "cnt", 1, MAX_CHUNKS) : 0;
  if (step.effects & MSCCL_READS_SOURCE)
    step.source = read_operand (reader, "srcbuf", "srcoff", step.count);
  if (step.effects & MSCCL_WRITES)
    step.target = read_operand (reader, "dstbuf", "dstoff", step.count);
  step.awaited_block = read_optional (reader, "depid", MSCCL_NONE, MAX_STEPS, MSCCL_NONE);
  if (step.awaited_block != MSCCL_NONE)
    step.awaited_index = read_number (reader, "deps", 0, MAX_STEPS);

  if (step.effects & MSCCL_SENDS && step.send_peer == MSCCL_NONE)
    refuse (reader, "<step> has type=\"%s\", but its <tb> has send=\"-1\"", step_types[type]);
  if (step.effects & MSCCL_RECEIVES && step.recv_peer == MSCCL_NONE)
    refuse (reader, "<step> has type=\"%s\", but its <tb> has recv=\"-1\"", step_types[type]);
  reader->n_chunks_moved += step.count;
  if (program->steps->len == MAX_STEPS || reader->n_chunks_moved > MAX_CHUNKS)
    refuse (reader, "a file may have at most %d steps, which move at most %d chunks", MAX_STEPS,
            MAX_CHUNKS);
  g_snprintf (label, sizeof label, "tb %d step %d", step.block, step.index);
  step.label = g_string_chunk_insert_const (program->labels, label);
  g_array_append_val (program->steps, step);
}

static void
on_start (void *data, const xmlChar *name, const xmlChar *prefix G_GNUC_UNUSED,
          const xmlChar *uri G_GNUC_UNUSED, int n_namespaces G_GNUC_UNUSED,
          const xmlChar **namespaces G_GNUC_UNUSED, int n_attributes, int n_defaulted G_GNUC_UNUSED,
          const xmlChar **attributes)
{
  static const struct {
    const char *name;
    void (*read) (Reader *reader);
  } levels[] = {
    { "algo", read_algo }, { "gpu", read_gpu }, { "tb", read_tb }, { "step", read_step }
  };
  Reader *reader = data;
  const size_t depth = reader->depth++;

  reader->element = (const char *) name;
  reader->attributes = attributes;
  reader->n_attributes = n_attributes;
  if (depth >= G_N_ELEMENTS (levels) ||
      g_ascii_strcasecmp (reader->element, levels[depth].name) != 0)
    refuse (reader, "unexpected <%.40s>; an MSCCL file nests <algo>, <gpu>, <tb> and <step>",
            reader->element);
  else if (reader->error == NULL)
    levels[depth].read (reader);
  if (reader->error != NULL)
    xmlStopParser (reader->parser);
}

static void
on_end (void *data, const xmlChar *name G_GNUC_UNUSED, const xmlChar *prefix G_GNUC_UNUSED,
        const xmlChar *uri G_GNUC_UNUSED)
{
  Reader *reader = data;

  if (--reader->depth > 0)
    return;
  for (int rank = 0; rank < reader->program->n_ranks; rank++)
    if (!reader->has_rank[rank])
      refuse (reader, "<algo> has ngpus=\"%d\", but no <gpu> has id=\"%d\"",
              reader->program->n_ranks, rank);
}

static void
on_doctype (void *data, const xmlChar *name G_GNUC_UNUSED, const xmlChar *public_id G_GNUC_UNUSED,
            const xmlChar *system_id G_GNUC_UNUSED)
{
  Reader *reader = data;

  refuse (reader, "an MSCCL file has no DOCTYPE; remove it");
  xmlStopParser (reader->parser);
}

/* libxml2 2.12 made the error const, hence the cast where this is installed. */
static void
on_error (void *data, const xmlError *error)
{
  Reader *reader = data;

  if (error->level < XML_ERR_ERROR)
    return;
  g_autofree char *message = g_strdelimit (g_strdup (error->message), "\n", ' ');
  refuse (reader, "not well-formed XML: %s", g_strchomp (message));
}

gboolean
tutti_msccl_read (MscclProgram *program, const char *text, size_t length, GError **error)
{
  xmlSAXHandler handler = { .initialized = XML_SAX2_MAGIC,
                            .startElementNs = on_start,
                            .endElementNs = on_end,
                            .internalSubset = on_doctype,
                            .serror = (xmlStructuredErrorFunc) on_error };
  Reader reader = { .program = program };

  if (length == 0)
    return tutti_refuse (error, "%s: the file is empty", program->path);
  xmlInitParser ();
  reader.parser = xmlCreatePushParserCtxt (&handler, &reader, NULL, 0, NULL);
  if (reader.parser == NULL)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s: libxml2 cannot be started", program->path);
  xmlCtxtUseOptions (reader.parser, XML_PARSE_NONET);
  for (size_t done = 0; done < length && reader.error == NULL; done += FEED_BYTES) {
    const size_t left = length - done;
    if (xmlParseChunk (reader.parser, text + done, MIN (left, FEED_BYTES), left <= FEED_BYTES) != 0)
      refuse (&reader, "not well-formed XML");
  }
  xmlFreeParserCtxt (reader.parser);
  g_free (reader.has_rank);
  return tutti_propagate (error, reader.error);
}
