# Writes OUTPUT, which defines gpu_interface_digest() from the contents of the files that LIST names.
file(READ ${LIST} files)
string(STRIP "${files}" files)
set(sums "")
foreach(file IN LISTS files)
  file(SHA256 ${file} sum)
  string(APPEND sums ${sum})
endforeach()
string(SHA256 digest "${sums}")
string(SUBSTRING ${digest} 0 16 digest)
file(WRITE ${OUTPUT} "#include <cstdint>

namespace tandem::ops {
[[gnu::visibility(\"hidden\")]] uint64_t gpu_interface_digest();
uint64_t gpu_interface_digest() { return 0x${digest}U; }
}
")
