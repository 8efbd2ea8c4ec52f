#include "formats/crc32c.h"

#include <isa-l/crc.h>

namespace kiln {

uint32_t Crc32c(absl::string_view bytes, uint32_t before) {
  constexpr size_t kPieceBytes = size_t{1} << 30;  // ISA-L's lengths are ints.
  uint32_t state = ~before;
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const absl::string_view piece = bytes.substr(done, kPieceBytes);
    // It only reads the bytes, though its pointer is not const.
    state = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data())),
                        static_cast<int>(piece.size()), state);
  }
  return ~state;
}

}  // namespace kiln
