#include "sim/capacity/formula.h"

#include <math.h>
#include <string.h>

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_."

typedef struct {
  double number;    /* 1 for a text */
  const char *text; /* borrowed, with no NUL at its end; NULL for a number */
  size_t length;
} Value;

typedef struct {
  TuttiScope *scope;
  const char *at;
  gboolean skips; /* a branch that is not taken reads no key */
} Parser;

static Value evaluate (TuttiScope *scope, const char *name);
static Value parse_choice (Parser *parser);

G_GNUC_PRINTF (2, 3)
static Value
refuse (TuttiScope *scope, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *fault = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  if (scope->fault == NULL)
    scope->fault = g_strdup_printf ("%s: %s", scope->key, fault);
  return (Value){ 0 };
}

static Value
number (double value)
{
  return (Value){ .number = value };
}

static double
number_of (TuttiScope *scope, Value value)
{
  if (value.text != NULL)
    refuse (scope, "expected a number, found \"%.*s\"", (int) MIN (value.length, 64), value.text);
  return value.number;
}

/* In @key, dots lead into objects, and the step "i" is the number of the layer. */
static const cJSON *
find_key (TuttiScope *scope, const char *key)
{
  g_auto (GStrv) parts = g_strsplit (key, ".i.", 2);
  const cJSON *json = *key != '\0' ? tutti_json_at (scope->config, parts[0]) : NULL;

  scope->key = g_intern_string (key);
  if (json == NULL || parts[1] == NULL)
    return json;
  json = cJSON_IsObject (json) ? json->child : NULL;
  while (json != NULL && g_ascii_strtoll (json->string, NULL, 10) != scope->layer)
    json = json->next;
  return tutti_json_at (json, parts[1]);
}

/* A list has an item for each layer. Python's None, and "auto", are 0. */
static Value
value_of (TuttiScope *scope, const cJSON *json)
{
  if (cJSON_IsArray (json) && scope->layer >= 0 && json->child != NULL) {
    const cJSON *item = cJSON_GetArrayItem (json, scope->layer);
    if (item == NULL)
      return refuse (scope, "its %d items are fewer than the layers", cJSON_GetArraySize (json));
    json = item;
  }
  if (cJSON_IsArray (json) || cJSON_IsObject (json))
    return json->child == NULL ? number (0) : refuse (scope, "expected one value, found several");
  if (!cJSON_IsString (json))
    return number (cJSON_IsNumber (json) ? json->valuedouble : cJSON_IsTrue (json));

  const char *text = json->valuestring;
  char *end;
  const double quoted = g_ascii_strtod (text, &end);
  if (*end == '\0' || g_str_equal (text, "auto"))
    return number (quoted);
  return (Value){ 1, text, strlen (text) };
}

static gboolean
accept (Parser *parser, const char *token)
{
  const size_t length = strlen (token);

  parser->at += strspn (parser->at, " ");
  if (strncmp (parser->at, token, length) != 0 ||
      (g_ascii_isalpha (*token) && strspn (parser->at, NAME_CHARACTERS) != length))
    return FALSE;
  parser->at += length;
  return TRUE;
}

/* Returns: (transfer full): the name or numeral at the cursor. */
static char *
take_word (Parser *parser)
{
  const char *start = parser->at + strspn (parser->at, " ");

  parser->at = start + strspn (start, NAME_CHARACTERS);
  return g_strndup (start, parser->at - start);
}

/* The words that look at a key's value as a whole. */
static Value
inspect (TuttiScope *scope, const char *word, const char *key)
{
  const cJSON *json = find_key (scope, key);
  const gboolean is_given = json != NULL && !cJSON_IsNull (json);

  if (g_str_equal (word, "given"))
    return number (is_given);
  if (cJSON_IsArray (json) && g_str_equal (word, "count"))
    return number (cJSON_GetArraySize (json));

  const Value value = evaluate (scope, key);
  if (g_str_equal (word, "count"))
    return number ((double) value.length);
  return (size_t) scope->layer < value.length ? (Value){ 1, value.text + scope->layer, 1 }
                                              : refuse (scope, "expected a letter for each layer");
}

static Value
parse_atom (Parser *parser)
{
  if (accept (parser, "(")) {
    const Value value = parse_choice (parser);
    accept (parser, ")");
    return value;
  }
  if (accept (parser, "'")) {
    const Value value = { 1, parser->at, strcspn (parser->at, "'") };
    parser->at += value.length;
    accept (parser, "'");
    return value;
  }
  if (accept (parser, "-"))
    return number (-parse_atom (parser).number);
  if (accept (parser, "not"))
    return number (parse_atom (parser).number == 0);

  g_autofree char *word = take_word (parser);
  if (g_ascii_isdigit (*word))
    return number (g_ascii_strtod (word, NULL));
  if (g_strv_contains ((const char *[]){ "given", "count", "letter", NULL }, word)) {
    g_autofree char *key = take_word (parser);
    return parser->skips ? number (0) : inspect (parser->scope, word, key);
  }
  return parser->skips ? number (0) : evaluate (parser->scope, word);
}

static Value
parse_product (Parser *parser)
{
  Value left = parse_atom (parser);

  while (accept (parser, "*") || accept (parser, "/") || accept (parser, "%")) {
    const char sign = parser->at[-1];
    const double a = number_of (parser->scope, left),
                 b = number_of (parser->scope, parse_atom (parser));

    if (sign == '*' || parser->skips)
      left = number (a * b);
    else if (b > 0)
      left = number (sign == '/' ? floor (a / b) : fmod (a, b));
    else
      left = refuse (parser->scope, "expected a number above 0");
  }
  return left;
}

static Value
parse_sum (Parser *parser)
{
  Value left = parse_product (parser);

  while (accept (parser, "+") || accept (parser, "-")) {
    const double sign = parser->at[-1] == '+' ? 1 : -1, a = number_of (parser->scope, left);
    left = number (a + sign * number_of (parser->scope, parse_product (parser)));
  }
  return left;
}

static Value
parse_membership (Parser *parser, Value wanted)
{
  g_autofree char *key = take_word (parser);
  const cJSON *list = parser->skips ? NULL : find_key (parser->scope, key), *item;

  if (list != NULL && !cJSON_IsArray (list) && !cJSON_IsNull (list))
    return refuse (parser->scope, "expected a list in [ ]");
  cJSON_ArrayForEach (item, list)
    if (number_of (parser->scope, value_of (parser->scope, item)) == wanted.number)
      return number (1);
  return number (0);
}

static Value
parse_comparison (Parser *parser)
{
  const Value left = parse_sum (parser);

  if (accept (parser, "in"))
    return parse_membership (parser, left);
  if (accept (parser, "==")) {
    const Value right = parse_sum (parser);
    return number (left.number == right.number && left.length == right.length &&
                   (left.length == 0 || memcmp (left.text, right.text, left.length) == 0));
  }
  if (!accept (parser, "<") && !accept (parser, ">"))
    return left;

  const gboolean wants_less = parser->at[-1] == '<', allows_equal = accept (parser, "=");
  const double a = number_of (parser->scope, left),
               b = number_of (parser->scope, parse_sum (parser));
  return number (a == b ? allows_equal : (a < b) == wants_less);
}

/* Returns: what @parse gives if the branch @is_taken, else @other. */
static Value
parse_branch (Parser *parser, Value (*parse) (Parser *), gboolean is_taken, Value other)
{
  Parser branch = { parser->scope, parser->at, parser->skips || !is_taken };
  const Value value = parse (&branch);

  parser->at = branch.at;
  return is_taken ? value : other;
}

static Value
parse_conjunction (Parser *parser)
{
  Value left = parse_comparison (parser);

  while (accept (parser, "and"))
    left = parse_branch (parser, parse_comparison, left.number != 0, left);
  return left;
}

static Value
parse_choice (Parser *parser)
{
  Value left = parse_conjunction (parser);

  while (accept (parser, "or"))
    left = parse_branch (parser, parse_conjunction, left.number == 0, left);
  if (!accept (parser, "?"))
    return left;

  const Value first = parse_branch (parser, parse_choice, left.number != 0, left);
  accept (parser, ":");
  return parse_branch (parser, parse_choice, left.number == 0, first);
}

static Value
evaluate (TuttiScope *scope, const char *name)
{
  if (g_str_equal (name, "i"))
    return number (scope->layer);

  Parser parser = { scope, g_hash_table_lookup (scope->formulas, name), FALSE };
  if (parser.at == NULL)
    return refuse (scope, "this family has no formula for %s", name);

  const cJSON *json = g_ascii_isupper (*name) ? NULL : find_key (scope, name);
  /* A null does not hide a value that another spelling of the key gives. */
  if (json != NULL && !(cJSON_IsNull (json) && g_ascii_isalpha (*parser.at)))
    return value_of (scope, json);

  const Value value = parse_choice (&parser);
  return *parser.at == '\0' ? value : refuse (scope, "the formula for %s is faulty", name);
}

double
tutti_scope_number (TuttiScope *scope, const char *field, double least, double most)
{
  const double value = number_of (scope, evaluate (scope, field));

  if (value >= least && value <= most && value == floor (value))
    return value;
  refuse (scope, "gives %s = %.15g; expected a whole number from %.0f to %.0f", field, value, least,
          most);
  return least;
}

gboolean
tutti_scope_flag (TuttiScope *scope, const char *field)
{
  return tutti_scope_number (scope, field, 0, 1) != 0;
}

int
tutti_scope_choice (TuttiScope *scope, const char *field, const char *const *names)
{
  const Value value = evaluate (scope, field);
  g_autofree char *text = value.text != NULL ? g_strndup (value.text, value.length)
                                             : g_strdup_printf ("%g", value.number);

  for (int i = 0; names[i] != NULL; i++)
    if (g_str_equal (names[i], text))
      return i;
  refuse (scope, "layer %d is of the kind \"%.64s\", which tutti does not know in this family",
          scope->layer, text);
  return 0;
}
