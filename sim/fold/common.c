/* Both maps' digits are cut wherever either has a border, and each piece keeps the moves that both
 * allow in it. */
#include "sim/fold/common.h"

static int
reach_of (const TuttiFoldDigit *digit)
{
  return digit->place * digit->radix;
}

/* Siblings may change places in any way. A shift works only on the top of its digit, since lower
 * down it would lose the carry. */
static gboolean
allows (const TuttiFoldDigit *digit, const TuttiFoldDigit *piece)
{
  if (digit->symmetry_kind != TUTTI_SHIFT_SYMMETRIC && digit->symmetry_kind != TUTTI_XOR_SYMMETRIC)
    return FALSE;
  if (digit->independent)
    return TRUE;
  if (digit->symmetry_kind != piece->symmetry_kind && piece->radix > 2)
    return FALSE;
  return digit->symmetry_kind == TUTTI_XOR_SYMMETRIC || reach_of (digit) == reach_of (piece);
}

TuttiFoldMap
tutti_fold_common (const TuttiFoldMap *a, const TuttiFoldMap *b)
{
  const int size = tutti_cluster_size (a->cluster);
  const TuttiFoldDigit *left = a->digits, *right = b->digits;
  TuttiFoldMap map = { a->cluster, .averages_fabric = a->averages_fabric || b->averages_fabric };

  for (int place = 1; place < size; place = reach_of (&map.digits[map.n_digits++])) {
    const int reach = MIN (reach_of (left), reach_of (right));
    TuttiFoldDigit *piece = &map.digits[map.n_digits];

    if (MAX (reach_of (left), reach_of (right)) % reach != 0) {
      *piece = (TuttiFoldDigit){ place, size / place, .symmetry_kind = TUTTI_ASYMMETRIC };
      continue;
    }
    *piece =
        (TuttiFoldDigit){ place, reach / place, (left->independent ? right : left)->symmetry_kind,
                          left->independent && right->independent };
    if (!allows (left, piece) || !allows (right, piece))
      piece->symmetry_kind = TUTTI_ASYMMETRIC;
    left += reach_of (left) == reach;
    right += reach_of (right) == reach;
  }
  return map;
}
