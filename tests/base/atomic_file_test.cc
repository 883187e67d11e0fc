#include "base/atomic_file.h"

#include <filesystem>
#include <fstream>

#include "support/testing.h"

namespace tidemill {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

TEST(AtomicFile, ReplacesTheOldFileOnlyAtCommit) {
  const fs::path folder = fs::path(testing::TempDir()) / random_suffix();
  make_folders(folder / "deep");
  const fs::path path = folder / "deep" / "file";
  std::ofstream(path) << "old";
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);

  AtomicFile(path).write("abandoned");
  AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(first_word(path), "old");
  file.commit();

  EXPECT_EQ(first_word(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::remove_all(folder), 3) << "a partial file was left behind";
}

}  // namespace
}  // namespace tidemill
