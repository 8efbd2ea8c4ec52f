// The files of the pages, which the build turns into strings.
#pragma once

namespace kiln {

extern const char kPageCss[];
extern const char kGraphCss[];
extern const char kGraphModelJs[];
extern const char kGraphLayoutJs[];
extern const char kGraphViewJs[];

}  // namespace kiln
