// Matching and replacing with RE2.
#include <re2/re2.h>

#include <algorithm>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "compiler/ops/text_support.h"
#include "compiler/ops/utf8.h"

namespace kiln {
namespace {

re2::StringPiece Piece(absl::string_view text) { return {text.data(), text.size()}; }

// A node's last pattern, which is nearly always its next.
class PatternCache {
 public:
  std::shared_ptr<const RE2> Compile(absl::string_view pattern) {
    const absl::MutexLock lock(&mu_);
    if (last_ == nullptr || last_->pattern() != pattern) {
      last_ = std::make_shared<const RE2>(Piece(pattern), RE2::Quiet);
    }
    return last_;
  }

 private:
  absl::Mutex mu_;
  std::shared_ptr<const RE2> last_ ABSL_GUARDED_BY(mu_);
};

// The Static ops take as attributes what the others take as inputs.
absl::string_view Parameter(const HostContext& op, absl::string_view name) {
  return op.HasAttr(name) ? op.String(name) : op.Inputs(name)[0].StringAt(0);
}

absl::StatusOr<std::shared_ptr<const RE2>> CompilePattern(HostContext& op) {
  std::shared_ptr<const RE2> regex = op.State<PatternCache>()->Compile(Parameter(op, "pattern"));
  if (regex->ok()) return regex;
  return Invalid("the pattern %s is not valid: %s", Excerpt(regex->pattern()),
                 Excerpt(regex->error()));
}

absl::Status RunFullMatch(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const auto regex, CompilePattern(op));
  return MapStringsToInts(
      op, [&](absl::string_view text) { return RE2::FullMatch(Piece(text), *regex) ? 1 : 0; });
}

// RE2::GlobalReplace, but within the writer's limit, and open to interruption between matches:
// each search may read all the rest of the text.
absl::Status Replace(const RE2& regex, absl::string_view text, absl::string_view rewrite,
                     bool global, TextWriter& out) {
  re2::StringPiece groups[10];  // \0 to \9.
  const int count = 1 + RE2::MaxSubmatch(Piece(rewrite));
  const double references = std::ranges::count(rewrite, '\\');
  size_t done = 0;
  size_t last_end = absl::string_view::npos;
  std::string replacement;
  while (count <= 1 + regex.NumberOfCapturingGroups() && out.ok() &&
         regex.Match(Piece(text), done, text.size(), RE2::UNANCHORED, groups, count)) {
    const size_t start = groups[0].data() - text.data();
    if (groups[0].empty() && start == last_end) {  // Not right after a match: step over it.
      if (done == text.size()) break;
      const EncodedCharacter next = FirstUtf8Character(text.substr(done));
      const size_t step = next.code == EncodedCharacter::kMalformed ? 1 : next.bytes;
      out.Append(text.substr(done, step));
      done += step;
      continue;
    }
    KILN_RETURN_IF_ERROR(CheckTextSize(1, references * groups[0].size()));
    replacement.clear();
    if (!regex.Rewrite(&replacement, Piece(rewrite), groups, count) && !global) break;
    out.Append(text.substr(done, start - done));
    out.Append(replacement);
    done = last_end = start + groups[0].size();
    if (!global) break;
  }
  out.Append(text.substr(done));
  return absl::OkStatus();
}

absl::Status RunReplace(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const auto regex, CompilePattern(op));
  const absl::string_view rewrite = Parameter(op, "rewrite");
  const bool global = op.Bool("replace_global");
  return MapStrings(op, [&](absl::string_view text, TextWriter& out) {
    return Replace(*regex, text, rewrite, global, out);
  });
}

constexpr OpDef kOps[] = {
    {"RegexFullMatch", "input: string, pattern: string rank 0 -> output: bool", "", RunFullMatch},
    {"StaticRegexFullMatch", "input: string -> output: bool", "pattern: string", RunFullMatch},
    {"RegexReplace",
     "input: string, pattern: string rank 0, rewrite: string rank 0 -> output: string",
     "replace_global: bool = true", RunReplace},
    {"StaticRegexReplace", "input: string -> output: string",
     "pattern: string; rewrite: string; replace_global: bool = true", RunReplace},
};

}  // namespace

OpTable RegexOps() { return kOps; }

}  // namespace kiln
