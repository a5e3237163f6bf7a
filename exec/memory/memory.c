#include "exec/memory/memory.h"

#include "base/core/error.h"
#include "exec/os/machine.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Asking how much memory is free costs more than reserving this much. */
#define MIN_CHECKED ((size_t) 256 << 10)

/* Past either limit the kernel would kill the process instead of refusing. */
static gboolean
reserve (int fd, uint64_t offset, size_t bytes)
{
  struct rlimit file_size;

  if (getrlimit (RLIMIT_FSIZE, &file_size) == 0 && offset + bytes > file_size.rlim_cur) {
    errno = EFBIG;
    return FALSE;
  }
  if (bytes >= MIN_CHECKED && bytes > tutti_machine_free_memory ()) {
    errno = ENOMEM;
    return FALSE;
  }
  while (fallocate (fd, 0, (off_t) offset, (off_t) bytes) != 0)
    if (errno != EINTR)
      return FALSE;
  return TRUE;
}

gboolean
tutti_memory_reserve (int *fd, uint64_t offset, size_t bytes, GError **error)
{
  char action[64];

  g_snprintf (action, sizeof action, "reserve %zu bytes of shared memory", bytes);
  if (*fd < 0)
    *fd = memfd_create ("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  return (*fd >= 0 && fcntl (*fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
          reserve (*fd, offset, bytes)) ||
         tutti_fail_errno (error, action);
}

static gboolean
map_all (int fd, int protection, int flags, TuttiMapping *mapping, GError **error)
{
  const int seals = fcntl (fd, F_GET_SEALS);
  struct stat status;

  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat (fd, &status) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "the peer's shared memory is not sealed");

  /* A mapping that grows keeps its page tables. */
  void *start = mapping->start != NULL
                    ? mremap (mapping->start, mapping->bytes, status.st_size, MREMAP_MAYMOVE)
                    : mmap (NULL, status.st_size, protection, MAP_SHARED | flags, fd, 0);
  if (start == MAP_FAILED)
    return tutti_fail_errno (error, "map shared memory");
  *mapping = (TuttiMapping){ start, status.st_size };
  return TRUE;
}

gboolean
tutti_memory_map (int fd, TuttiMapping *mapping, GError **error)
{
  mapping->start = NULL;
  return map_all (fd, PROT_READ | PROT_WRITE, MAP_POPULATE, mapping, error);
}

gboolean
tutti_memory_view (int fd, uint64_t bytes, TuttiMapping *mapping, GError **error)
{
  if (mapping->start != NULL && bytes <= mapping->bytes)
    return TRUE;
  if (!map_all (fd, PROT_READ, 0, mapping, error))
    return FALSE;
  /* A core dump would fill its holes. */
  madvise (mapping->start, mapping->bytes, MADV_DONTDUMP);
  return bytes <= mapping->bytes ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message lies outside the peer's shared memory");
}

void
tutti_memory_unmap (TuttiMapping *mapping)
{
  if (mapping->start != NULL)
    munmap (mapping->start, mapping->bytes);
  mapping->start = NULL;
}

typedef struct {
  char bytes[64];
  struct iovec piece;
  struct msghdr message;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE (sizeof (int))];
} DescriptorMessage;

static void
message_init (DescriptorMessage *outer, size_t length)
{
  memset (outer, 0, sizeof *outer);
  outer->piece = (struct iovec){ outer->bytes, length };
  outer->message = (struct msghdr){ .msg_iov = &outer->piece,
                                    .msg_iovlen = 1,
                                    .msg_control = outer->control,
                                    .msg_controllen = CMSG_LEN (sizeof (int)) };
}

gboolean
tutti_descriptor_send (int socket, int fd)
{
  DescriptorMessage outer;

  message_init (&outer, 1);
  struct cmsghdr *header = (struct cmsghdr *) outer.control;
  *header = (struct cmsghdr){ .cmsg_len = CMSG_LEN (sizeof fd),
                              .cmsg_level = SOL_SOCKET,
                              .cmsg_type = SCM_RIGHTS };
  memcpy (CMSG_DATA (header), &fd, sizeof fd);
  return sendmsg (socket, &outer.message, MSG_NOSIGNAL) == 1;
}

ssize_t
tutti_descriptor_receive (int socket, int *fd)
{
  DescriptorMessage outer;

  message_init (&outer, sizeof outer.bytes);
  *fd = -1;

  const ssize_t n = recvmsg (socket, &outer.message, MSG_CMSG_CLOEXEC);
  const struct cmsghdr *header = n > 0 ? CMSG_FIRSTHDR (&outer.message) : NULL;
  if (header != NULL && header->cmsg_type == SCM_RIGHTS &&
      header->cmsg_len == CMSG_LEN (sizeof *fd)) {
    memcpy (fd, CMSG_DATA (header), sizeof *fd);
  } else if (n > 0 && outer.message.msg_flags & MSG_CTRUNC) {
    errno = EMFILE;
    return -1;
  }
  return n;
}
