// Every op has a short syntax of its own, but all are made of the same few parts: operands,
// `name = value`, values without a name, and at last a colon and types. So the parser collects
// parts without knowing the op, and only those that hold regions have code here.
#include "compiler/import/stablehlo/module.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "base/footprint.h"
#include "base/limits.h"
#include "base/status.h"
#include "compiler/import/stablehlo/literals.h"

namespace kiln::hlo {
namespace {

using Types = std::vector<Type>;

// `%name`, which stands for `count` values.
struct Definition {
  absl::string_view name;
  int64_t count = 1;
};

bool Agree(const Leaf& a, const Leaf& b) {
  const auto agree = [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; };
  return a.dtype == b.dtype && (!a.shape.dims || !b.shape.dims ||
                                std::ranges::equal(*a.shape.dims, *b.shape.dims, agree));
}

// {a, i, b, j} becomes {a, b, i, j}.
ValueIds Unzip(const ValueIds& pairs) {
  ValueIds ordered;
  for (const size_t half : {0, 1}) {
    for (size_t i = half; i < pairs.size(); i += 2) ordered.push_back(pairs[i]);
  }
  return ordered;
}

ValueIds Captures(const Operation& op, ValueId first_inside) {
  std::set<ValueId> used;
  for (const Region& region : op.regions) {
    for (const Operation& inner : region.operations) {
      used.insert(inner.operands.begin(), inner.operands.end());
      used.insert(inner.captures.begin(), inner.captures.end());
    }
  }
  return {used.begin(), used.lower_bound(first_inside)};
}

class Parser {
 public:
  explicit Parser(Source& source) : text_(source, source.text()) {}

  Module Parse() && {
    scopes_.emplace_back();
    while (!text_.AtEnd()) {
      if (text_.Try("{-#")) {
        ReadResources();
      } else if (text_.Try("#")) {
        SkipAlias();
      } else {
        Keep(ReadOperation());
      }
    }
    return std::move(module_);
  }

 private:
  struct Named {
    ValueId first;
    int64_t count;
  };

  bool ok() const { return text_.source().ok(); }
  ValueId next_value() const { return static_cast<ValueId>(module_.types.size()); }

  // The symbols of a module are all that is kept.
  void Keep(Operation op) {
    if (!ok()) return;
    if (op.name == "module" || op.name == "builtin.module") {
      for (Region& region : op.regions) {
        for (Operation& inner : region.operations) Keep(std::move(inner));
      }
      return;
    }
    const auto symbol = op.attributes.find("sym_name");
    if (symbol == op.attributes.end())
      return text_.source().Fail(op.name.data(), Invalid("expected a module or a function"));
    const absl::string_view name = Cursor(text_.source(), symbol->second).Word();
    if (op.name == "sdy.mesh" && op.attributes.contains("mesh"))
      module_.meshes[name] = op.attributes["mesh"];
    if (op.name == "func.func" && !module_.functions.emplace(name, std::move(op)).second) {
      text_.source().Fail(name.data(), Invalid("there are two functions called %s", Excerpt(name)));
    }
  }

  // `#loc3 = loc(..)`
  void SkipAlias() {
    text_.Word();
    text_.Expect("=");
    text_.Try("#");
    text_.Word();
    text_.Item();
  }

  void SkipLocation() {
    if (text_.Sees("loc(") && text_.Try("loc")) text_.Item();
  }

  // `dialect_resources: {builtin: {name: "0x.."}}`
  void ReadResources() {
    const auto entries = [&](absl::string_view close,
                             absl::FunctionRef<void(absl::string_view)> value) {
      text_.List(close, [&] {
        const absl::string_view key = text_.Word();
        text_.Expect(":");
        value(key);
      });
    };
    entries("#-}", [&](absl::string_view) {
      text_.Expect("{");
      entries("}", [&](absl::string_view) {
        text_.Expect("{");
        entries("}", [&](absl::string_view name) { module_.resources[name] = text_.Word(); });
      });
    });
  }

  absl::string_view ReadValueName() {
    text_.Expect("%");
    return text_.Word();
  }

  ValueId NewValue(Type type) {
    module_.types.push_back(std::move(type));
    return next_value() - 1;
  }

  void Define(absl::string_view name, Named values) {
    if (scopes_.back().emplace(name, values).second) return;
    text_.source().Fail(name.data(), Invalid("the value %s is defined twice", Excerpt(name)));
  }

  ValueId ReadUse() {
    const char* start = text_.here();
    const absl::string_view name = ReadValueName();
    const int64_t index = text_.Try("#") ? text_.Integer() : 0;
    for (const auto& scope : std::views::reverse(scopes_)) {
      const auto found = scope.find(name);
      if (found == scope.end()) continue;
      if (index >= 0 && index < found->second.count)
        return found->second.first + static_cast<int>(index);
      break;
    }
    text_.source().Fail(start, Invalid("the value %s is not defined", Excerpt(name)));
    return 0;
  }

  // `(a, b)`, or one type alone. A function's may have attributes.
  Types ReadTypes() {
    if (!text_.Try("(")) return {ReadType(text_)};
    Types types;
    text_.List(")", [&] {
      types.push_back(ReadType(text_));
      if (text_.Peek() == '{') text_.Item();
    });
    return types;
  }

  // `(a, b) -> c`, or `a, b -> c`, or a list that ends with the results. Gives those.
  Types ReadSignature(const Operation& op, size_t results) {
    const char* start = text_.here();
    Types types = ReadTypes();
    while (text_.Try(",")) types.push_back(ReadType(text_));
    if (types.size() == op.operands.size() && (text_.Sees("->") || results == 0))
      CheckOperands(op, types, start);
    if (text_.Try("->")) return ReadTypes();
    types.erase(types.begin(),
                types.end() - std::min(std::ssize(types), static_cast<ptrdiff_t>(results)));
    return types;
  }

  void CheckOperands(const Operation& op, const Types& types, const char* at) {
    for (size_t i = 0; i < types.size() && ok(); ++i) {
      const std::vector<Leaf>& actual = module_.types[op.operands[i]].leaves;
      if (std::ranges::equal(actual, types[i].leaves, Agree)) continue;
      const auto print = [](const std::vector<Leaf>& leaves) {
        return leaves.size() == 1 ? Print(leaves[0]) : "a tuple or a token";
      };
      text_.source().Fail(
          at, Invalid("operand %d is %s, not %s", i, print(actual), print(types[i].leaves)));
    }
  }

  // A region's arguments may stand before it, so these two are apart.
  void BeginRegion(Operation& op) {
    if (std::ssize(scopes_) > LimitOf(Limit::kNesting))
      text_.Fail(OverLimit(Limit::kNesting, "the nesting of regions"));
    scopes_.emplace_back();
    op.regions.emplace_back();
  }

  void ReadBody(Region& region) {
    text_.Expect("{");
    if (text_.Try("^")) {
      text_.Word();
      if (text_.Peek() == '(') ReadArguments(region);
      text_.Expect(":");
    }
    while (!text_.AtEnd() && text_.Peek() != '}') region.operations.push_back(ReadOperation());
    text_.Expect("}");
    region.arg_attributes.resize(region.args.size());
    scopes_.pop_back();
  }

  void AddArgument(Region& region, absl::string_view name, Type type) {
    region.args.push_back(NewValue(std::move(type)));
    Define(name, {region.args.back(), 1});
  }

  void ReadArguments(Region& region) {
    text_.Expect("(");
    text_.List(")", [&] {
      const absl::string_view name = ReadValueName();
      text_.Expect(":");
      AddArgument(region, name, ReadType(text_));
      region.arg_attributes.emplace_back();
      if (text_.Peek() == '{') ReadFields(text_, region.arg_attributes.back());
      SkipLocation();
    });
  }

  void ReadTrailingAttributes(Operation& op) {
    if (text_.Try("attributes")) ReadFields(text_, op.attributes);
  }

  // `"name"(operands) <{properties}> ({regions}) {attributes} : signature`
  Types ReadGeneric(Operation& op, size_t results) {
    text_.Expect("(");
    text_.List(")", [&] { op.operands.push_back(ReadUse()); });
    if (text_.Try("<")) {
      ReadFields(text_, op.attributes);
      text_.Expect(">");
    }
    if (text_.Try("(")) {
      text_.List(")", [&] {
        BeginRegion(op);
        ReadBody(op.regions.back());
      });
    }
    if (text_.Peek() == '{') ReadFields(text_, op.attributes);
    text_.Expect(":");
    return ReadSignature(op, results);
  }

  // A module or a function.
  void ReadSymbol(Operation& op) {
    if (text_.Peek() == 'p' || text_.Peek() == 'n') op.attributes["sym_visibility"] = text_.Word();
    if (text_.Try("@")) op.attributes["sym_name"] = text_.Item();
    BeginRegion(op);
    if (text_.Peek() == '(') ReadArguments(op.regions.back());
    const char* declared = text_.here();
    const Types results = text_.Try("->") ? ReadTypes() : Types();
    ReadTrailingAttributes(op);
    ReadBody(op.regions.back());
    const std::vector<Operation>& body = op.regions.back().operations;
    if (results.empty() || body.empty() || BareName(body.back()) != "return") return;
    if (results.size() == body.back().operands.size())
      return CheckOperands(body.back(), results, declared);
    text_.source().Fail(declared, Invalid("the function returns %d values, not %d",
                                          body.back().operands.size(), results.size()));
  }

  // `sdy.mesh @name = <["a"=2]>`
  void ReadMesh(Operation& op) {
    text_.Expect("@");
    op.attributes["sym_name"] = text_.Item();
    text_.Expect("=");
    op.attributes["mesh"] = text_.Item();
    if (text_.Peek() == '{') text_.Item();
  }

  // `while(%turn = %first, ..) : types cond {..} do {..}`
  Types ReadWhile(Operation& op) {
    std::vector<absl::string_view> names;
    text_.Expect("(");
    text_.List(")", [&] {
      names.push_back(ReadValueName());
      text_.Expect("=");
      op.operands.push_back(ReadUse());
    });
    Types types = text_.Try(":") ? ReadSignature(op, names.size()) : Types();
    if (types.size() != names.size()) text_.Expected("a type for each operand");
    ReadTrailingAttributes(op);
    for (const char* keyword : {"cond", "do"}) {
      text_.Expect(keyword);
      BeginRegion(op);
      for (size_t i = 0; i < names.size() && ok(); ++i)
        AddArgument(op.regions.back(), names[i], types[i]);
      ReadBody(op.regions.back());
    }
    return types;
  }

  // `reduce(%a init: %i), .. applies add across ..`, or else with a `reducer(..) {..}` at its end.
  Types ReadReduce(Operation& op, size_t results) {
    while (text_.Try("(")) {
      op.operands.push_back(ReadUse());
      text_.Expect("init:");
      op.operands.push_back(ReadUse());
      text_.Expect(")");
      text_.Try(",");
    }
    op.operands = Unzip(op.operands);
    const absl::string_view applied = text_.Try("applies") ? text_.Word() : "";
    Types types = ReadShort(op, results);
    if (applied.empty()) {
      text_.Expect("reducer");
      BeginRegion(op);
      while (text_.Peek() == '(') ReadArguments(op.regions.back());
      op.regions.back().args = Unzip(op.regions.back().args);
      ReadBody(op.regions.back());
    } else if (ok() && !op.operands.empty()) {
      const Type scalar = module_.types[op.operands.back()];
      Region& region = op.regions.emplace_back(
          Region{.args = {NewValue(scalar), NewValue(scalar)}, .arg_attributes = {{}, {}}});
      const ValueId result = NewValue(scalar);
      region.operations.push_back(
          {.name = applied, .where = op.where, .operands = region.args, .results = {result}});
      region.operations.push_back({.name = "return", .where = op.where, .operands = {result}});
    }
    return types;
  }

  Types ReadShort(Operation& op, size_t results) {
    while (!text_.AtEnd() && !text_.Sees(":") && !text_.Sees("}") && !text_.Sees("loc(")) {
      if (text_.Try(",") || text_.Try("(") || text_.Try(")")) continue;
      if (text_.Peek() == '%') {
        op.operands.push_back(ReadUse());
      } else if (text_.Peek() == '{') {
        ReadFields(text_, op.attributes);
      } else if (text_.Sees("dense") || text_.Sees("sparse<")) {
        op.attributes["value"] = text_.ItemsUntil(":");
      } else {
        text_.Try("@");
        const absl::string_view item = text_.Item();
        if (text_.Try("=")) {
          op.attributes[item] = text_.ItemsUntil(",:{");
        } else {
          op.unnamed.push_back(item);
        }
      }
    }
    if (results > 0 || !op.operands.empty())
      text_.Expect(":");
    else if (!text_.Try(":"))
      return {};
    return ReadSignature(op, results);
  }

  std::vector<Definition> ReadDefinitions() {
    std::vector<Definition> definitions;
    if (text_.Peek() != '%') return definitions;
    text_.List("=", [&] {
      const absl::string_view name = ReadValueName();
      definitions.push_back(
          {name, text_.Try(":") ? std::clamp<int64_t>(text_.Integer(), 0, INT32_MAX) : 1});
    });
    return definitions;
  }

  Operation ReadOperation() {
    text_.Fail(CheckRoomForNodes(++operations_));
    if (operations_ > LimitOf(Limit::kNodes))
      text_.Fail(OverLimit(Limit::kNodes, "the number of ops"));
    if (!ok()) return {};
    Operation op{.where = text_.source().Where(text_.here())};
    const std::vector<Definition> definitions = ReadDefinitions();
    size_t results = 0;
    for (const Definition& definition : definitions) results += definition.count;
    const bool is_generic = text_.Peek() == '"';
    op.name = text_.Word();
    if (op.name.empty()) text_.Expected("an op");

    const ValueId first_inside = next_value();
    Types types;
    if (is_generic) {
      types = ReadGeneric(op, results);
    } else if (op.name == "module" || op.name == "func.func") {
      ReadSymbol(op);
    } else if (op.name == "sdy.mesh") {
      ReadMesh(op);
    } else if (BareName(op) == "while") {
      types = ReadWhile(op);
    } else if (BareName(op) == "reduce") {
      types = ReadReduce(op, results);
    } else {
      types = ReadShort(op, results);
    }
    SkipLocation();
    if (!definitions.empty() && types.size() != results) {
      text_.source().Fail(op.name.data(), Invalid("%d results are named, and %d have types",
                                                  results, types.size()));
    }
    if (!ok()) return {};
    op.captures = Captures(op, first_inside);
    ValueId next = next_value();
    for (Type& type : types) op.results.push_back(NewValue(std::move(type)));
    for (const Definition& definition : definitions) {
      Define(definition.name, {next, definition.count});
      next += static_cast<int>(definition.count);
    }
    return op;
  }

  Cursor text_;
  Module module_;
  std::vector<absl::flat_hash_map<absl::string_view, Named>> scopes_;
  int64_t operations_ = 0;
};

}  // namespace

absl::string_view BareName(const Operation& op) {
  absl::string_view name = op.name;
  for (const char* dialect : {"stablehlo.", "mhlo.", "chlo.", "func."}) {
    if (absl::ConsumePrefix(&name, dialect)) break;
  }
  return name;
}

Module ParseModule(Source& source) { return Parser(source).Parse(); }

}  // namespace kiln::hlo
