/* A call is recorded when it has ended, so one that a peer's file lacks shows that the file is cut
 * short. Leaving such calls out of a run that worked cannot make it deadlock. */
#include "sim/workload/readers/recording.h"

/* A group's collectives as one member saw them, or its messages one way between two members. */
typedef struct {
  int group, own, peer; /* ranks of the job */
  int kind;
} Channel;

enum { COLLECTIVES, SENDS, RECEIVES };

typedef struct {
  GHashTable *recorded, *seen; /* counts by Channel: of all, and of those examined so far */
  GHashTable *common;          /* by group, how many collectives all its members have */
  gboolean has_cut_file;
  guint n_dropped;
} Trimming;

static guint
count_of (GHashTable *counts, Channel channel)
{
  g_autoptr (GBytes) key = g_bytes_new_static (&channel, sizeof channel);

  return GPOINTER_TO_UINT (g_hash_table_lookup (counts, key));
}

/* Returns: the new count. */
static guint
count (GHashTable *counts, Channel channel)
{
  const guint n = count_of (counts, channel) + 1;

  g_hash_table_insert (counts, g_bytes_new (&channel, sizeof channel), GUINT_TO_POINTER (n));
  return n;
}

static Channel
collectives_of (const TuttiRecordedGroup *group, int rank)
{
  return (Channel){ group->number, rank, -1, COLLECTIVES };
}

static Channel
channel_of_block (const TuttiRecordedCall *call, int rank, guint index)
{
  const int place = g_array_index (call->blocks, TuttiBlock, index).peer;

  return (Channel){ call->group->number, rank, g_array_index (call->group->ranks, int, place),
                    (int) index < call->n_sends ? SENDS : RECEIVES };
}

static void
count_call (Trimming *trimming, const TuttiRecordedCall *call, int rank)
{
  if (call->request.op != TUTTI_SENDRECV) {
    count (trimming->recorded, collectives_of (call->group, rank));
    return;
  }
  for (guint i = 0; i < call->blocks->len; i++)
    if (g_array_index (call->blocks, TuttiBlock, i).count > 0)
      count (trimming->recorded, channel_of_block (call, rank, i));
}

/* A member that no file shows is a fault of the recording, unless some file is cut. */
static guint
count_common (Trimming *trimming, TuttiRecordedGroup *group)
{
  gpointer known = NULL;
  guint least = G_MAXUINT;

  if (g_hash_table_lookup_extended (trimming->common, group, NULL, &known))
    return GPOINTER_TO_UINT (known);
  for (guint i = 0; i < group->ranks->len; i++) {
    const int member = g_array_index (group->ranks, int, i);
    if (member >= 0 || trimming->has_cut_file)
      least = MIN (least, count_of (trimming->recorded, collectives_of (group, member)));
  }
  g_hash_table_insert (trimming->common, group, GUINT_TO_POINTER (least));
  return least;
}

/* Returns: whether the call still has a message. */
static gboolean
trim_messages (Trimming *trimming, TuttiRecordedCall *call, int rank)
{
  gboolean has_message = FALSE;

  for (guint i = 0; i < call->blocks->len; i++) {
    TuttiBlock *block = &g_array_index (call->blocks, TuttiBlock, i);
    const Channel own = channel_of_block (call, rank, i);
    const Channel theirs = { own.group, own.peer, rank, own.kind == SENDS ? RECEIVES : SENDS };

    if (block->count > 0 && (own.peer >= 0 || trimming->has_cut_file) &&
        count (trimming->seen, own) > count_of (trimming->recorded, theirs)) {
      block->count = 0;
      trimming->n_dropped++;
    }
    has_message |= block->count > 0;
  }
  return has_message;
}

static void
trim_rank (Trimming *trimming, GArray *calls, int rank)
{
  guint n_kept = 0;

  for (guint i = 0; i < calls->len; i++) {
    TuttiRecordedCall *call = &g_array_index (calls, TuttiRecordedCall, i);
    const guint before = trimming->n_dropped;
    gboolean has_message = FALSE;

    if (call->request.op == TUTTI_SENDRECV)
      has_message = trim_messages (trimming, call, rank);
    else if (count (trimming->seen, collectives_of (call->group, rank)) >
             count_common (trimming, call->group))
      trimming->n_dropped++;
    if (trimming->n_dropped > before && !has_message)
      continue;

    /* Dropped calls gather at the end, where the array frees them. */
    const TuttiRecordedCall kept = *call;
    *call = g_array_index (calls, TuttiRecordedCall, n_kept);
    g_array_index (calls, TuttiRecordedCall, n_kept++) = kept;
  }
  g_array_set_size (calls, n_kept);
}

static GHashTable *
counts_new (void)
{
  return g_hash_table_new_full (g_bytes_hash, g_bytes_equal, (GDestroyNotify) g_bytes_unref, NULL);
}

char *
tutti_recording_trim (TuttiRecording *recording)
{
  g_autoptr (GHashTable) recorded = counts_new ();
  g_autoptr (GHashTable) seen = counts_new ();
  g_autoptr (GHashTable) common = g_hash_table_new (NULL, NULL);
  Trimming trimming = { recorded, seen, common, recording->cut_rank >= 0, 0 };

  for (int rank = 0; rank < recording->n_ranks; rank++) {
    const GArray *calls = recording->calls->pdata[rank];
    trimming.has_cut_file |= calls->len == 0;
    for (guint i = 0; i < calls->len; i++)
      count_call (&trimming, &g_array_index (calls, TuttiRecordedCall, i), rank);
  }
  for (int rank = 0; rank < recording->n_ranks; rank++)
    trim_rank (&trimming, recording->calls->pdata[rank], rank);
  if (recording->cut_rank < 0 && trimming.n_dropped == 0)
    return NULL;

  g_autofree char *cause =
      recording->cut_rank >= 0
          ? g_strdup_printf ("the last line of rank %d is cut short", recording->cut_rank)
          : g_strdup ("some ranks' files end early");
  return g_strdup_printf ("%s, as when a rank is killed; calls left out for lack of a peer's: %u",
                          cause, trimming.n_dropped);
}
