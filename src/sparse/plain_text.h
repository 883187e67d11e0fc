#pragma once

#include <span>

#include "base/short_text.h"

namespace tidemill::sparse {

// True only if every text is short, is one value, and is already canonical. It may be false of such
// texts too: it looks for a length over 12, a space, a point, a plus or \001, and the words that
// have other spellings.
bool all_plain(std::span<const ShortText> texts);

}  // namespace tidemill::sparse
