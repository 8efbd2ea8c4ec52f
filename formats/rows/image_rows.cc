#include "formats/rows/image_rows.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/granted_file.h"
#include "formats/image_feed.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/example_builder.h"
#include "formats/rows/json_row.h"

namespace kiln {
namespace {

constexpr int64_t kMaxImageBytes = int64_t{256} << 20;
constexpr size_t kSampleImages = 100;

// What all the chunks of an input share.
struct ImageSet {
  std::vector<std::string> paths;
  FileAccess files;
  size_t field_count = 0;
  size_t field = 0;
  std::optional<ImageFeed> feed;  // Or else the field gets the bytes.
  std::optional<ExampleBuilder> example;
  TensorType row;

  // The pixels, or one string.
  absl::StatusOr<Tensor> Load(const std::string& path) const {
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<InputFile> file, InputFile::Open(path, files));
    if (file->size() > kMaxImageBytes) {
      return Invalid("%d bytes are over the limit of %d", file->size(), kMaxImageBytes);
    }
    std::vector<std::string> bytes(1);
    KILN_ASSIGN_OR_RETURN(bytes[0], file->ReadAll(kMaxImageBytes));
    return feed ? feed->Decode(bytes[0]) : Tensor::FromStrings({}, std::move(bytes));
  }
};

// As opposed to the machine's: a lack of memory or a failing disk must not drop a good image.
bool IsFilesFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
         absl::IsNotFound(status) || absl::IsPermissionDenied(status);
}

std::string AsUtf8(const std::string& path) { return IsUtf8(path) ? path : absl::CHexEscape(path); }

absl::Status BindBytes(const Field& field, const ReadOptions& options, ImageSet& set) {
  if (!options.image.empty()) {
    return Invalid("a string gets each file's bytes, so --image does not apply");
  }
  set.row.dtype = DType::kString;
  KILN_ASSIGN_OR_RETURN(set.row.dims, FlatRowDims(field, 1));
  if (!field.is_example) return absl::OkStatus();
  const bool one_string = std::ranges::count(field.features, DType::kString, &Field::dtype) == 1;
  const std::string key =
      one_string ? std::ranges::find(field.features, DType::kString, &Field::dtype)->name
                 : "image/encoded";
  KILN_ASSIGN_OR_RETURN(set.example, ExampleBuilder::Create(field, ColumnNames({key}), {set.row}));
  return absl::OkStatus();
}

absl::Status BindPixels(const Field& field, const ReadOptions& options, ImageSet& set) {
  std::optional<Dims> dims = field.shape.dims;
  if (dims && dims->size() != 3) {
    return Invalid("an image needs rows of height, width and channels, got %s", Print(field.shape));
  }
  KILN_ASSIGN_OR_RETURN(set.feed, ImageFeed::Create(options.image, field.dtype, dims, "--image"));
  absl::Status first_error;
  for (const std::string& path : absl::MakeSpan(set.paths).subspan(0, kSampleImages)) {
    const absl::StatusOr<Tensor> image = set.Load(path);
    if (image.ok()) {
      set.row = image->type();
      if (field.shape.Admits(set.row.dims)) return absl::OkStatus();
      return Invalid("it takes rows of %s, and --image makes %s", Print(field.shape),
                     Print(set.row.dims));
    }
    if (!IsFilesFault(image.status())) return image.status();
    first_error.Update(Annotate(image.status(), path));
  }
  return first_error;
}

class ImageChunk final : public RowChunk {
 public:
  ImageChunk(std::shared_ptr<const ImageSet> set, int64_t first, int64_t count)
      : set_(std::move(set)), first_(first), count_(count) {}

  int64_t size() const override { return count_; }

  absl::StatusOr<Rows> Parse() override {
    KILN_ASSIGN_OR_RETURN(
        TensorGatherer gatherer,
        TensorGatherer::Create({set_->row.dtype, Join({count_}, set_->row.dims)}));
    const auto paths = std::make_shared<std::vector<std::string>>();
    RowFaults faults;
    for (int64_t row = 0; row < count_; ++row) {
      paths->push_back(AsUtf8(set_->paths[first_ + row]));
      const absl::Status status = Put(row, gatherer);
      if (status.ok()) continue;
      if (!IsFilesFault(status)) return Annotate(status, paths->back());
      faults[row] = absl::StrCat(paths->back(), ": ", AsUtf8(std::string(status.message())));
    }
    Rows rows = NumberedRows(first_, count_);
    rows.fields.resize(set_->field_count);
    Tensor& values = rows.fields[set_->field] = std::move(gatherer).Finish();
    if (set_->example) {
      values =
          set_->example->Build(count_, {Column{"", Column::Kind::kTensor, {}, values}}, faults);
    }
    rows.others.push_back({"path", Column::Kind::kText, {paths->begin(), paths->end()}});
    rows.storage = paths;
    return RejectFaults(std::move(rows), faults);
  }

 private:
  absl::Status Put(int64_t row, TensorGatherer& gatherer) const {
    KILN_ASSIGN_OR_RETURN(const Tensor image, set_->Load(set_->paths[first_ + row]));
    if (set_->feed && image.dims() != set_->row.dims) {
      return Invalid("the image is %s, and the first is %s: to resize all, add size=HxW to --image",
                     Print(image.dims()), Print(set_->row.dims));
    }
    return gatherer.Put(row * image.size(), image, 0, image.size());
  }

  const std::shared_ptr<const ImageSet> set_;
  const int64_t first_;
  const int64_t count_;
};

class ImageReader final : public RowReader {
 public:
  ImageReader(ImageSet set, int64_t next)
      : set_(std::make_shared<ImageSet>(std::move(set))), next_(next) {}

  absl::StatusOr<std::unique_ptr<RowChunk>> Next(int64_t count) override {
    count = std::min(count, std::ssize(set_->paths) - next_);
    if (count <= 0) return nullptr;
    next_ += count;
    return std::make_unique<ImageChunk>(set_, next_ - count, count);
  }

  RowCursor cursor() const override { return {next_, next_}; }
  double fraction() const override { return next_ / std::max<double>(set_->paths.size(), 1); }

 private:
  const std::shared_ptr<const ImageSet> set_;
  int64_t next_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> OpenImageRows(const RowInput& input,
                                                         const ReadOptions& options,
                                                         const FileAccess& files, RowCursor from) {
  const std::vector<Field>& fields = options.fields;
  const auto needed = std::ranges::count(fields, false, &Field::optional);
  if (needed != 1 && fields.size() != 1) {
    return Invalid("%s: images feed one input, and the model needs %d", input.name, needed);
  }
  const auto field =
      needed == 1 ? std::ranges::find(fields, false, &Field::optional) : fields.begin();
  ImageSet set{input.files, files, fields.size(), static_cast<size_t>(field - fields.begin())};
  const absl::Status status = field->dtype == DType::kString ? BindBytes(*field, options, set)
                                                             : BindPixels(*field, options, set);
  if (!status.ok()) return Annotate(status, absl::StrCat("input \"", field->name, "\""));
  return std::make_unique<ImageReader>(std::move(set), from.row);
}

}  // namespace kiln
