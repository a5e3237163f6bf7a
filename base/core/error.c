#include "base/core/error.h"

GQuark
tutti_error_quark (void)
{
  return g_quark_from_static_string ("tutti-error");
}
