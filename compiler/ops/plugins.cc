#include "compiler/ops/plugins.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <set>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/ops/plugin_call.h"
#include "compiler/ops/registry.h"
#include "re2/re2.h"

namespace kiln {
namespace {

struct Loaded {
  std::set<const KilnPlugin*> plugins;
  std::deque<PluginOpDef> defs;
};

// The loader maps what the headers promise, and would die of a file that ends sooner. A linker
// writes the table of sections last.
bool IsCutShort(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  const uint64_t promised = header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize;
  return file && std::equal(header.e_ident, header.e_ident + SELFMAG, ELFMAG) &&
         header.e_ident[EI_CLASS] == ELFCLASS64 &&
         static_cast<uint64_t>(file.seekg(0, std::ios::end).tellg()) < promised;
}

absl::StatusOr<const KilnPlugin*> Open(const std::string& path) {
  if (IsCutShort(path)) return Invalid("the library is truncated");
  // A bare name would be looked for among the system's libraries.
  void* library = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return Invalid("cannot load it: %s", dlerror());  // NOLINT(concurrency-mt-unsafe)
  const auto* plugin = static_cast<const KilnPlugin*>(dlsym(library, "kiln_plugin"));
  if (plugin == nullptr) return Invalid("not a graphkiln plugin: it defines no kiln_plugin");
  if (plugin->version < 1 || plugin->version > KILN_PLUGIN_VERSION) {
    return Invalid("it was built for version %d of the plugin interface, and this release has %d",
                   plugin->version, KILN_PLUGIN_VERSION);
  }
  if (plugin->num_ops == 0 || plugin->ops == nullptr) return Invalid("it defines no ops");
  return plugin;
}

absl::StatusOr<OpInfo> Describe(const KilnOp& op, Loaded& loaded) {
  if (op.name == nullptr || !RE2::FullMatch(op.name, "[A-Za-z][A-Za-z0-9_>]*")) {
    return Invalid("expected a name of letters, digits and underscores");
  }
  if (FindOp(op.name) != nullptr)
    return absl::AlreadyExistsError("there is already an op of that name");
  if (op.args == nullptr || op.compute == nullptr) return Invalid("expected args and compute");
  if ((op.flags & ~KILN_STATEFUL) != 0) return Invalid("unknown flags %#x", op.flags);
  const OpDef def{op.name, op.args, op.attrs != nullptr ? op.attrs : "", RunPluginOp,
                  op.flags != 0 ? kStateful : kNoTraits};
  KILN_ASSIGN_OR_RETURN(OpSignature signature, ParseSignature(def));
  const auto is_plain = [](const ArgSpec& arg) {
    return !arg.is_ref && arg.use == InputUse::kData && !IsBoxed(arg.dtype);
  };
  if (!std::ranges::all_of(signature.inputs, is_plain) ||
      !std::ranges::all_of(signature.outputs, is_plain)) {
    return Invalid(
        "expected no argument to be a string or a handle, or marked const, shape or ref");
  }
  return OpInfo{&loaded.defs.emplace_back(PluginOpDef{def, op}), "Plugins", std::move(signature)};
}

absl::Status Load(const std::string& path) {
  static Loaded& loaded = *new Loaded;
  KILN_ASSIGN_OR_RETURN(const KilnPlugin* plugin, Open(path));
  if (loaded.plugins.contains(plugin)) return absl::OkStatus();
  std::vector<OpInfo> ops;
  std::set<absl::string_view> names;
  for (const KilnOp& op : absl::MakeSpan(plugin->ops, plugin->num_ops)) {
    const absl::string_view name = absl::NullSafeStringView(op.name);
    absl::StatusOr<OpInfo> info = Describe(op, loaded);
    if (!names.insert(name).second) info = Invalid("it is defined twice");
    if (!info.ok())
      return Annotate(info.status(), absl::StrFormat("op \"%s\"", absl::CEscape(name)));
    ops.push_back(*std::move(info));
  }
  for (OpInfo& op : ops) AddOp(std::move(op));
  loaded.plugins.insert(plugin);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadPlugin(const std::string& path) { return Annotate(Load(path), path); }

}  // namespace kiln
