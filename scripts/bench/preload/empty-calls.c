/* Stands in front of the test double, so that the timed calls cost nothing. The double makes the
 * communicators. */
#define EMPTY(result, name)                                                                        \
  __attribute__ ((visibility ("default"))) result name (void)                                      \
  {                                                                                                \
    return 0;                                                                                      \
  }

EMPTY (const char *, ncclGetErrorString) /* by which libtutti-nccl knows its library */
EMPTY (int, ncclAllReduce)
EMPTY (int, ncclSend)
EMPTY (int, ncclGroupStart)
EMPTY (int, ncclGroupEnd)
