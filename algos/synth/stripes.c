/* A rank's schedule where it knows only its own counts. No rank can pass on another's data, so each
 * message is cut among the paths that the forest has for its two ends. That depends on the message
 * alone, so the ends agree however they batch their messages. */
#include "algos/schedule/builder.h"
#include "algos/synth/synth-private.h"
#include "base/core/arith.h"

/* A shorter message goes whole, by the nearest route. */
enum { MIN_STRIPED_BYTES = 256 << 10 };

typedef struct {
  int number; /* in its message */
  TuttiPeer peer;
  TuttiPiece piece;
} Stripe;

static void
add_stripes (GArray *stripes, const TuttiRecipe *recipe, const TuttiCall *call, TuttiBuffer buffer,
             TuttiBlock block)
{
  const TuttiForest *forest = recipe->choice.forest;
  const int here = recipe->team->devices[call->rank], there = recipe->team->devices[block.peer];
  const size_t size = tutti_dtype_size (call->dtype);
  Stripe stripe = { 0, { .rank = block.peer }, { buffer, block.offset, block.count } };

  for (guint i = 0; i < forest->trees->len && block.count * size >= MIN_STRIPED_BYTES; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    if (tree->root != (buffer == TUTTI_INPUT ? here : there) ||
        tree->receiver != (buffer == TUTTI_INPUT ? there : here))
      continue;

    const TuttiSpan share = tutti_forest_share (tree, block.count, size);
    stripe.peer.lane = tutti_forest_lane (forest, tree->out.items[0], recipe->team->cluster);
    stripe.piece = (TuttiPiece){ buffer, block.offset + share.start, share.count };
    g_array_append_vals (stripes, &stripe, share.count > 0);
    stripe.number += share.count > 0;
  }
  if (stripe.number == 0)
    g_array_append_val (stripes, stripe);
}

static int
compare_stripes (const void *a, const void *b)
{
  return TUTTI_COMPARE (((const Stripe *) a)->number, ((const Stripe *) b)->number);
}

static void
copy_to_self (TuttiBuilder *builder)
{
  const TuttiCall *call = tutti_builder_call (builder);
  const TuttiBlock *own = call->recvs;

  for (const TuttiBlock *block = call->sends; block < call->sends + call->n_sends; block++) {
    if (block->peer != call->rank || block->count == 0)
      continue;
    while (own->peer != call->rank || own->count == 0)
      own++;

    const TuttiRange source =
        tutti_builder_range (builder, TUTTI_INPUT, block->offset, block->count);
    tutti_builder_copy (
        builder, tutti_builder_range (builder, TUTTI_OUTPUT, own++->offset, block->count), source);
  }
}

static void
write_loop (TuttiBuilder *builder, G_GNUC_UNUSED uint64_t loop, void *state)
{
  const GArray *stripes = state;

  tutti_builder_label (builder, "exchange");
  for (guint i = 0; i < stripes->len; i++) {
    const Stripe *stripe = &g_array_index (stripes, Stripe, i);
    tutti_builder_add_piece (builder, stripe->piece);
    (stripe->piece.buffer == TUTTI_INPUT ? tutti_builder_send : tutti_builder_recv) (
        builder, stripe->peer, tutti_builder_take_range (builder));
  }
  copy_to_self (builder);
}

void
tutti_forest_start_stripes (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  GArray *stripes = g_array_new (FALSE, FALSE, sizeof (Stripe));

  for (int i = 0; i < call->n_recvs; i++)
    if (call->recvs[i].peer != call->rank)
      add_stripes (stripes, recipe, call, TUTTI_OUTPUT, call->recvs[i]);
  for (int i = 0; i < call->n_sends; i++)
    if (call->sends[i].peer != call->rank)
      add_stripes (stripes, recipe, call, TUTTI_INPUT, call->sends[i]);
  /* The engine expects a peer's messages to take turns. */
  g_array_sort (stripes, compare_stripes);
  writer->n_loops = 1;
  writer->write = write_loop;
  writer->state = stripes;
  writer->free_state = (GDestroyNotify) g_array_unref;
}
