#include "compiler/import/model_file.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "compiler/import/foreign_model.h"
#include "compiler/import/graph_def.h"
#include "compiler/import/meta_graph.h"
#include "proto/graph_codec.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using Tags = std::set<std::string>;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string FolderOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path().string() : ".";
}

std::optional<fs::path> ModelIn(const fs::path& folder) {
  for (const char* name : kModelFileNames) {
    if (Exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::string PrintTags(const Tags& tags) {
  return absl::StrCat("{", absl::CEscape(absl::StrJoin(tags, ",")), "}");
}

absl::StatusOr<ModelFile> ImportSavedModel(const fs::path& file, Tags wanted) {
  proto::SavedModel model;
  KILN_RETURN_IF_ERROR(ReadMessageFile(file, "SavedModel", model));
  if (model.meta_graphs().empty()) return Invalid("not a SavedModel, or an empty one");
  if (wanted.empty() && model.meta_graphs_size() > 1) wanted = {"serve"};
  std::vector<std::string> offered;
  for (proto::MetaGraphDef& meta_graph : *model.mutable_meta_graphs()) {
    const auto& listed = meta_graph.meta_info_def().tags();
    const Tags tags(listed.begin(), listed.end());
    if (wanted.empty() || tags == wanted) {
      const std::string folder = FolderOf(file);
      return ImportMetaGraph(std::move(meta_graph), folder, folder + "/variables/variables");
    }
    offered.push_back(PrintTags(tags));
  }
  return absl::NotFoundError(absl::StrCat("no MetaGraph has the tags ", PrintTags(wanted),
                                          "; there are ", absl::StrJoin(offered, ", ")));
}

absl::StatusOr<ModelFile> ImportMetaFile(const fs::path& file) {
  proto::MetaGraphDef meta_graph;
  KILN_RETURN_IF_ERROR(ReadMessageFile(file, "MetaGraph", meta_graph));
  return ImportMetaGraph(std::move(meta_graph), FolderOf(file), fs::path(file).replace_extension());
}

// A folder of versions or of checkpoints is a likely mistake, so this names a model inside.
absl::Status NoModel(const fs::path& folder) {
  fs::path inside;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.extension() == ".meta" || ModelIn(path) || IsForeignModel(path))
      inside = std::max(inside, path);
  }
  return absl::NotFoundError(absl::StrCat(
      "this folder has no saved_model.pb or saved_model.pbtxt, and no model.tflite or model.mlir",
      inside.empty() ? "" : ". Name one model in it, such as " + inside.string()));
}

std::string ShellWord(const fs::path& path) {
  return absl::StrCat("'", absl::StrReplaceAll(path.string(), {{"'", "'\\''"}}), "'");
}

// What to do with a file that is meant for another loader, going by its name.
absl::Status Advise(const fs::path& file) {
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (extension == ".index" || extension.starts_with(".data-") ||
      file.string().ends_with(".weights.h5")) {
    return Invalid("this file is only for weights: give a .meta file or a SavedModel");
  }
  if (extension == ".h5" || extension == ".hdf5" || extension == ".keras") {
    return absl::UnimplementedError(absl::StrCat(
        "a Keras file holds no graph. Export it as a SavedModel, with TensorFlow installed:\n"
        "  python -c 'import keras, sys; "
        "keras.models.load_model(sys.argv[1], compile=False).export(sys.argv[2])' ",
        ShellWord(file), " ",
        ShellWord(fs::path(file).replace_extension().concat("_saved_model"))));
  }
  return absl::OkStatus();
}

// Nothing if `path` is to be read as a GraphDef.
std::optional<absl::StatusOr<ModelFile>> ImportByName(const fs::path& path, const Tags& tags) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    const std::optional<fs::path> file = ModelIn(path);
    if (!file) return NoModel(path);
    if (file->stem() == "saved_model") return ImportSavedModel(*file, tags);
    absl::StatusOr<ModelFile> model = ImportForeignModel(*file);
    if (model.ok()) model->folder = path;
    return model;
  }
  if (path.stem() == "saved_model" && path.extension().string().starts_with(".pb")) {
    absl::StatusOr<ModelFile> model = ImportSavedModel(path, tags);
    if (model.ok() || !ReadGraphDef(path).ok()) return model;
  }
  if (IsForeignModel(path)) return ImportForeignModel(path);
  if (!tags.empty()) return Invalid("only a SavedModel has tags");
  if (path.extension() == ".meta") return ImportMetaFile(path);
  if (const fs::path meta = path.string() + ".meta"; !Exists(path)) {
    if (Exists(meta)) return ImportMetaFile(meta);
  } else if (const absl::Status advice = Advise(path); !advice.ok()) {
    return advice;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<ModelFile> ImportModel(const std::string& path, const Tags& tags) {
  if (std::optional<absl::StatusOr<ModelFile>> model = ImportByName(path, tags)) {
    return model->ok() ? *std::move(model) : Annotate(model->status(), path);
  }
  KILN_ASSIGN_OR_RETURN(OpGraph graph, ImportGraphFile(path));
  return ModelFile{.graph = std::make_shared<const OpGraph>(std::move(graph))};
}

}  // namespace kiln
