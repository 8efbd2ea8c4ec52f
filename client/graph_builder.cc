#include "client/graph_builder.h"

#include "proto/graph_codec.h"
#include "proto/tensor_codec.h"

namespace kiln::client {
namespace {

// The first version in which a Placeholder's empty shape means a scalar.
constexpr int kProducer = 22;

struct AttrWriter {
  void operator()(bool value) const { attr.set_b(value); }
  void operator()(int64_t value) const { attr.set_i(value); }
  void operator()(float value) const { attr.set_f(value); }
  void operator()(const std::string& value) const { attr.set_s(value); }
  void operator()(DType value) const { attr.set_type(EncodeDType(value)); }
  void operator()(const Tensor& value) const { EncodeTensor(value, *attr.mutable_tensor()); }
  void operator()(const Shape& value) const {
    proto::TensorShapeProto& shape = *attr.mutable_shape();
    for (int64_t extent : value.dims) shape.add_dim()->set_size(extent);
  }
  void operator()(const std::vector<int64_t>& values) const {
    attr.mutable_list()->mutable_i()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    attr.mutable_list()->mutable_f()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<DType>& values) const {
    proto::AttrValue::ListValue& list = *attr.mutable_list();
    for (DType dtype : values) list.add_type(EncodeDType(dtype));
  }

  proto::AttrValue& attr;
};

}  // namespace

GraphBuilder::GraphBuilder() : graph_(std::make_unique<proto::GraphDef>()) {
  graph_->mutable_versions()->set_producer(kProducer);
}

GraphBuilder::~GraphBuilder() = default;

std::string GraphBuilder::Op(const std::string& name, const std::string& op,
                             const std::vector<std::string>& inputs, const Attrs& attrs) {
  proto::NodeDef& node = *graph_->add_node();
  node.set_name(name);
  node.set_op(op);
  node.set_device(device_);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  for (const auto& [key, value] : attrs) std::visit(AttrWriter{(*node.mutable_attr())[key]}, value);
  return name;
}

std::string GraphBuilder::Const(const std::string& name, const Tensor& value) {
  return Op(name, "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

std::string GraphBuilder::Placeholder(const std::string& name, DType dtype, Dims dims) {
  return Op(name, "Placeholder", {}, {{"dtype", dtype}, {"shape", Shape{std::move(dims)}}});
}

std::string GraphBuilder::Gradients(const std::string& name, const std::string& y,
                                    const std::vector<std::string>& xs, DType dtype) {
  std::vector<std::string> inputs = {y};
  inputs.insert(inputs.end(), xs.begin(), xs.end());
  return Op(name, "Gradients", inputs,
            {{"Ty", std::vector{dtype}}, {"T", std::vector(xs.size(), dtype)}});
}

Graph GraphBuilder::Build() const { return Graph(SerializeGraphDef(*graph_)); }

}  // namespace kiln::client
