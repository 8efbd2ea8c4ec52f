#include "cli/encapsulate.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/ops/bound_op.h"

namespace kiln {
namespace {

proto::DataType Wire(const Port& port) { return static_cast<proto::DataType>(port.dtype); }

void SetTypes(proto::NodeDef& node, const char* attr,
              const google::protobuf::RepeatedPtrField<proto::OpDef::ArgDef>& args) {
  proto::AttrValue::ListValue& list = *(*node.mutable_attr())[attr].mutable_list();
  for (const proto::OpDef::ArgDef& arg : args) list.add_type(arg.type());
}

// The first of "cluster_", "cluster1_" and so on that no node's or function's name starts with.
std::string UnusedPrefix(const proto::GraphDef& graph) {
  std::set<absl::string_view> names;
  for (const proto::NodeDef& node : graph.node()) names.insert(node.name());
  for (const proto::FunctionDef& function : graph.library().function()) {
    names.insert(function.signature().name());
  }
  std::string prefix = "cluster_";
  for (int attempt = 1;; prefix = absl::StrCat("cluster", attempt++, "_")) {
    const auto next = names.lower_bound(prefix);
    if (next == names.end() || !absl::StartsWith(*next, prefix)) return prefix;
  }
}

class Encapsulator {
 public:
  Encapsulator(proto::GraphDef original, const OpGraph& graph, const Cut& cut,
               absl::Span<const DeviceName> devices)
      : graph_(graph),
        cut_(cut),
        devices_(devices),
        prefix_(UnusedPrefix(original)),
        defs_(graph.size()),
        ops_(graph.size()),
        out_(std::move(original)) {
    for (proto::NodeDef& node : *out_.mutable_node()) {
      defs_[graph.FindNode(node.name()).value()] = std::move(node);
    }
    out_.clear_node();
  }

  absl::StatusOr<proto::GraphDef> Run(const Partition& partition) && {
    for (Endpoint feed : cut_.feeds) KILN_RETURN_IF_ERROR(AddFeed(feed.node));
    for (const Cluster& cluster : partition.clusters) {
      for (OpId id : cluster.subgraph.nodes) {
        KILN_ASSIGN_OR_RETURN(ops_[id], Bind(graph_.node(id)));
      }
      NoteAwaited(cluster);
    }
    awaited_.insert(cut_.targets.begin(), cut_.targets.end());
    for (OpId target : cut_.targets) kept_.try_emplace(target, 0);
    for (Endpoint fetch : cut_.fetches) {
      kept_[fetch.node] = std::max(kept_[fetch.node], fetch.port + 1);
    }
    for (const Cluster& cluster : partition.clusters) {
      cluster.is_host ? AddHostOp(cluster) : AddCall(cluster);
    }
    return std::move(out_);
  }

 private:
  using Members = absl::flat_hash_set<OpId>;

  // Placement has been settled, and a colocation may name a node that is now in another function.
  proto::NodeDef Unplaced(OpId id) const {
    proto::NodeDef node = defs_[id];
    node.clear_input();
    node.clear_device();
    node.mutable_attr()->erase("_class");
    return node;
  }

  absl::Status AddFeed(OpId id) {
    KILN_ASSIGN_OR_RETURN(ops_[id], Bind(graph_.node(id)));
    *out_.add_node() = Unplaced(id);
    outer_names_[{id}] = graph_.node(id).name;
    return absl::OkStatus();
  }

  void NoteAwaited(const Cluster& cluster) {
    const Members members(cluster.subgraph.nodes.begin(), cluster.subgraph.nodes.end());
    for (OpId id : members) {
      for (OpId source : graph_.node(id).control_inputs) {
        if (!members.contains(source)) awaited_.insert(source);
      }
    }
  }

  void Connect(proto::NodeDef& node, const Cluster& cluster) {
    node.set_device(Print(devices_[cluster.device]));
    for (Endpoint arg : cluster.subgraph.args) node.add_input(outer_names_.at(arg));
    for (const int earlier : cluster.after) node.add_input("^" + cluster_names_[earlier]);
    cluster_names_.push_back(node.name());
  }

  void AddHostOp(const Cluster& cluster) {
    Connect(*out_.add_node() = Unplaced(cluster.subgraph.nodes[0]), cluster);
    for (Endpoint result : cluster.subgraph.results) outer_names_[result] = graph_.NameOf(result);
  }

  void AddCall(const Cluster& cluster) {
    // A fetched node's stand-in needs its earlier outputs too, so that ports keep their numbers.
    std::vector<Endpoint> results = cluster.subgraph.results;
    std::vector<std::pair<OpId, int>> stand_ins;
    for (OpId id : cluster.subgraph.nodes) {
      const auto kept = kept_.extract(id);
      if (kept.empty()) continue;
      stand_ins.emplace_back(id, kept.mapped());
      for (int port = 0; port < kept.mapped(); ++port) {
        if (std::ranges::count(results, Endpoint{id, port}) == 0) results.push_back({id, port});
      }
    }

    const std::string name = absl::StrCat(prefix_, cluster_names_.size());
    const proto::OpDef& signature = AddFunction(name, cluster.subgraph, results);
    proto::NodeDef& call = *out_.add_node();
    call.set_name(name);
    call.set_op(signature.is_stateful() ? "StatefulPartitionedCall" : "PartitionedCall");
    (*call.mutable_attr())["f"].mutable_func()->set_name(name);
    SetTypes(call, "Tin", signature.input_arg());
    SetTypes(call, "Tout", signature.output_arg());
    Connect(call, cluster);
    for (size_t i = 0; i < results.size(); ++i) {
      outer_names_[results[i]] = absl::StrCat(name, ":", i);
    }
    for (const auto& [id, ports] : stand_ins) AddStandIn(id, ports, call);
  }

  // Gives the name of a node that is now in a function to its first `ports` outputs.
  void AddStandIn(OpId id, int ports, const proto::NodeDef& call) {
    proto::NodeDef& node = *out_.add_node();
    node.set_name(graph_.node(id).name);
    node.set_op(ports == 0 ? "NoOp" : ports == 1 ? "Identity" : "IdentityN");
    node.set_device(call.device());
    for (int port = 0; port < ports; ++port) {
      node.add_input(outer_names_.at({id, port}));
      proto::AttrValue& type = (*node.mutable_attr())["T"];
      const proto::DataType dtype = Wire(ops_[id].outputs[port]);
      ports == 1 ? type.set_type(dtype) : type.mutable_list()->add_type(dtype);
    }
    if (awaited_.contains(id)) node.add_input("^" + call.name());
  }

  // How a function's body names an output of one of its nodes: "node:argument:index".
  std::string InnerName(Endpoint value) const {
    const std::vector<Port>& ports = ops_[value.node].outputs;
    const ArgSpec* arg = ports[value.port].arg;
    const auto first = std::ranges::find(ports, arg, &Port::arg) - ports.begin();
    return absl::StrCat(graph_.node(value.node).name, ":", arg->name, ":", value.port - first);
  }

  const proto::OpDef& AddFunction(const std::string& name, const Subgraph& body,
                                  const std::vector<Endpoint>& results) {
    proto::FunctionDef& function = *out_.mutable_library()->add_function();
    proto::OpDef& signature = *function.mutable_signature();
    signature.set_name(name);
    const auto declare = [&](proto::OpDef::ArgDef& arg, const char* role, int i, Endpoint value) {
      arg.set_name(absl::StrCat(prefix_, role, i));
      arg.set_type(Wire(ops_[value.node].outputs[value.port]));
      return arg.name();
    };
    absl::flat_hash_map<Endpoint, std::string> args;
    for (int i = 0; i < body.args.size(); ++i) {
      args[body.args[i]] = declare(*signature.add_input_arg(), "in", i, body.args[i]);
    }
    for (int i = 0; i < results.size(); ++i) {
      const std::string output = declare(*signature.add_output_arg(), "out", i, results[i]);
      (*function.mutable_ret())[output] = InnerName(results[i]);
    }

    const Members members(body.nodes.begin(), body.nodes.end());
    for (OpId id : body.nodes) {
      proto::NodeDef& node = *function.add_node_def() = Unplaced(id);
      for (Endpoint input : graph_.node(id).inputs) {
        node.add_input(args.contains(input) ? args.at(input) : InnerName(input));
      }
      for (OpId source : graph_.node(id).control_inputs) {
        if (members.contains(source)) node.add_input("^" + graph_.node(source).name);
      }
      if (!awaited_.contains(id)) continue;
      signature.set_is_stateful(true);
      signature.add_control_output(node.name());
      (*function.mutable_control_ret())[node.name()] = node.name();
    }
    return signature;
  }

  const OpGraph& graph_;
  const Cut& cut_;
  const absl::Span<const DeviceName> devices_;
  const std::string prefix_;          // Of every name that is made up here.
  std::vector<proto::NodeDef> defs_;  // By OpId.
  std::vector<BoundOp> ops_;          // Likewise, for the nodes that are needed.
  proto::GraphDef out_;

  Members awaited_;           // Targets, and the sources of control edges between clusters.
  std::map<OpId, int> kept_;  // Nodes to keep the names of, with how many of their outputs.
  absl::flat_hash_map<Endpoint, std::string> outer_names_;
  std::vector<std::string> cluster_names_;  // Of the node that each cluster has become.
};

}  // namespace

absl::StatusOr<proto::GraphDef> Encapsulate(proto::GraphDef original, const OpGraph& graph,
                                            const Cut& cut, const Partition& partition,
                                            absl::Span<const DeviceName> devices) {
  return Encapsulator(std::move(original), graph, cut, devices).Run(partition);
}

}  // namespace kiln
