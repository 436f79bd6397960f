#include "compiler/onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

namespace quiltsim {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  require(error != std::errc::not_supported, "not a regular file");
  require(!error, "{}", error.message());
  if (size == 0) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  require(file >= 0, "{}", std::generic_category().message(errno));
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  close(file);
  require(address != MAP_FAILED, "{}", std::generic_category().message(cause));
  bytes_ = {static_cast<const char*>(address), size};
}

MappedFile::~MappedFile() {
  if (owned_.empty() && !bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  if (!owned_.empty()) return;  // No file could give the pages back.
  const int64_t into_page = (part.data() - bytes_.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(part.data() - into_page), part.size() + into_page, MADV_DONTNEED);
}

}  // namespace quiltsim
