/* Loads libxml2 only when a plan names an MSCCL file. It brings the system's libstdc++ along, which
 * a preload would force on a program that needs a newer one, as PyTorch from conda does. */
#include <dlfcn.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <pthread.h>

static void *handle;

static void
load (void)
{
  handle = dlopen (TUTTI_LIBXML2, RTLD_NOW | RTLD_LOCAL);
}

#define REAL(name) ((__typeof__ (name) *) dlsym (handle, #name)) /* NOLINT */

void
xmlInitParser (void)
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;

  pthread_once (&once, load);
  if (handle != NULL)
    REAL (xmlInitParser) ();
}

xmlParserCtxtPtr
xmlCreatePushParserCtxt (xmlSAXHandlerPtr sax, void *user_data, const char *chunk, int size,
                         const char *filename)
{
  return handle != NULL ? REAL (xmlCreatePushParserCtxt) (sax, user_data, chunk, size, filename)
                        : NULL;
}

int
xmlCtxtUseOptions (xmlParserCtxtPtr ctxt, int options)
{
  return REAL (xmlCtxtUseOptions) (ctxt, options);
}

int
xmlParseChunk (xmlParserCtxtPtr ctxt, const char *chunk, int size, int terminate)
{
  return REAL (xmlParseChunk) (ctxt, chunk, size, terminate);
}

int
xmlSAX2GetLineNumber (void *ctx)
{
  return REAL (xmlSAX2GetLineNumber) (ctx);
}

void
xmlStopParser (xmlParserCtxtPtr ctxt)
{
  REAL (xmlStopParser) (ctxt);
}

void
xmlFreeParserCtxt (xmlParserCtxtPtr ctxt)
{
  REAL (xmlFreeParserCtxt) (ctxt);
}
