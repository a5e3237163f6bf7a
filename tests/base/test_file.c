#include "base/text/file.h"
#include "tests/testing.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int
enter_new_folder (void **state)
{
  *state = g_dir_make_tmp ("tutti-file-XXXXXX", NULL);
  return *state != NULL ? chdir (*state) : -1;
}

/* Fails if a test left any other file, such as a temporary one. */
static int
remove_folder (void **state)
{
  g_autofree char *folder = *state;

  g_unlink ("file");
  g_unlink ("link");
  return chdir ("/") || g_rmdir (folder);
}

static void
assert_holds (const char *path, const char *expected)
{
  g_autoptr (GError) error = NULL;
  g_autofree char *text = tutti_file_read_text (path, 100, &error);

  assert_no_error (error);
  assert_string_equal (text, expected);
}

static void
assert_unreadable (const char *path, size_t limit, const char *cause)
{
  g_autoptr (GError) error = NULL;

  assert_null (tutti_file_read_text (path, limit, &error));
  assert_error_says (error, path);
  assert_error_says (error, cause);
}

#define WRITE(bytes) assert_true (g_file_set_contents ("file", bytes, sizeof (bytes) - 1, NULL))

static void
encodings_become_plain_utf8 (void **state G_GNUC_UNUSED)
{
  WRITE ("\xef\xbb\xbf\u00b5s");
  assert_holds ("file", "\u00b5s");
  WRITE ("\xff\xfe\xb5\0s\0");
  assert_holds ("file", "\u00b5s");
  WRITE ("\xfe\xff\0\xb5\0s");
  assert_holds ("file", "\u00b5s");
  WRITE ("");
  assert_holds ("file", "");
}

static void
what_is_no_text_is_refused (void **state G_GNUC_UNUSED)
{
  assert_unreadable ("file", 100, "No such file");
  assert_unreadable (".", 1 << 20, "directory");
  assert_unreadable ("/dev/zero", SIZE_MAX, "NUL");
  WRITE ("x\0y");
  assert_unreadable ("file", 100, "NUL");
  WRITE ("\xff\xfex\0\0\0");
  assert_unreadable ("file", 100, "NUL");
  WRITE ("\xff\xfex");
  assert_unreadable ("file", 100, "UTF-16");
  WRITE ("a\r\n\u00b5 \xb5s");
  assert_unreadable ("file", 100, "line 2, column 3: not UTF-8");
  WRITE ("12345");
  assert_unreadable ("file", 4, "limit of 4 B");
}

static void
pipes_are_read_up_to_the_limit (void **state G_GNUC_UNUSED)
{
  for (int too_long = 0; too_long < 2; too_long++) {
    int ends[2];
    assert_int_equal (pipe (ends), 0);
    assert_int_equal (write (ends[1], "12345", 5), 5);
    close (ends[1]);
    g_autofree char *path = g_strdup_printf ("/dev/fd/%d", ends[0]);
    if (too_long)
      assert_unreadable (path, 4, "limit");
    else
      assert_holds (path, "12345");
    close (ends[0]);
  }
}

static void
replacing_keeps_links_permissions_and_open_readers (void **state G_GNUC_UNUSED)
{
  struct stat status;
  char old[4] = "";

  assert_int_equal (symlink ("file", "link"), 0);
  assert_true (tutti_file_replace ("link", "old", 3, NULL));
  assert_int_equal (chmod ("file", 0640), 0);
  const int reader = open ("file", O_RDONLY);
  assert_true (tutti_file_replace ("link", "new", 3, NULL));

  assert_holds ("file", "new");
  assert_true (g_file_test ("link", G_FILE_TEST_IS_SYMLINK));
  assert_int_equal (stat ("file", &status), 0);
  assert_int_equal (status.st_mode & 0777, 0640);
  assert_int_equal (read (reader, old, 3), 3);
  assert_string_equal (old, "old");
  close (reader);
}

static void
a_pipe_is_written_to_and_not_replaced (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  char got[4] = "";

  assert_int_equal (mkfifo ("file", 0600), 0);
  assert_false (tutti_file_replace ("file", "abc", 3, &error));
  assert_error_says (error, "nothing reads");

  const int reader = open ("file", O_RDONLY | O_NONBLOCK);
  assert_true (tutti_file_replace ("file", "abc", 3, NULL));
  assert_int_equal (read (reader, got, 3), 3);
  assert_string_equal (got, "abc");
  assert_false (g_file_test ("file", G_FILE_TEST_IS_REGULAR));
  close (reader);
}

static void
a_missing_folder_is_named (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;

  assert_false (tutti_file_replace ("nowhere/file", "abc", 3, &error));
  assert_error_says (error, "nowhere/file: cannot write: No such file");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test_setup_teardown (encodings_become_plain_utf8, enter_new_folder, remove_folder),
    cmocka_unit_test_setup_teardown (what_is_no_text_is_refused, enter_new_folder, remove_folder),
    cmocka_unit_test_setup_teardown (pipes_are_read_up_to_the_limit, enter_new_folder,
                                     remove_folder),
    cmocka_unit_test_setup_teardown (replacing_keeps_links_permissions_and_open_readers,
                                     enter_new_folder, remove_folder),
    cmocka_unit_test_setup_teardown (a_pipe_is_written_to_and_not_replaced, enter_new_folder,
                                     remove_folder),
    cmocka_unit_test_setup_teardown (a_missing_folder_is_named, enter_new_folder, remove_folder),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
