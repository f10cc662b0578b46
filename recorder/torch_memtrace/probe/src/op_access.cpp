#include "op_access.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstring>
#include <unordered_map>

#include "hooks.h"
#include "graphs.h"
#include "sites.h"
#include "tables.h"
#include "tensors.h"

namespace memtrace {

struct OpKind {
  std::string name;
  bool is_opaque;  // not ATen's, so it may do anything to its arguments, and run other ops on other tensors
  bool is_in_place, reads_no_data, reads_only_first, reads_first_if_unchanged;
  bool selects;  // reads no more of its first argument than it returns
  bool copies, overwrites;
};

namespace {

using Names = std::initializer_list<std::string_view>;
using Input = OpAccess::Input;

OpKind classify(std::string_view full) {
  constexpr std::string_view kAten = "aten::";
  if (full.substr(0, kAten.size()) != kAten) return {std::string(full), true};
  std::string_view name = full.substr(kAten.size());
  auto is = [&](Names names) { return std::find(names.begin(), names.end(), name) != names.end(); };
  auto starts = [&](std::string_view text) { return name.substr(0, text.size()) == text; };
  auto ends = [&](std::string_view text) { return name.size() >= text.size() && name.substr(name.size() - text.size()) == text; };
  OpKind kind{std::string(full)};
  kind.reads_no_data = ends("_like") || starts("new_") || starts("sym_") ||
                       is({"record_stream", "_has_compatible_shallow_copy_type", "is_same_size", "is_pinned", "result_type",
                           "detach_", "requires_grad_", "set_data", "squeeze_", "unsqueeze_", "transpose_", "t_"});
  kind.is_in_place = ends("_") && (!ends("__") || (starts("__i") && name != "__invert__"));
  kind.reads_only_first = is({"to", "type_as", "reshape_as"});
  kind.reads_first_if_unchanged = is({"resolve_conj", "resolve_neg"});  // all that is seen of `tolist`
  kind.selects = is({"index", "index_select", "gather", "take", "take_along_dim"});
  kind.copies = is({"to", "_to_copy", "type_as", "clone", "contiguous", "reshape", "flatten", "repeat", "repeat_interleave", "tile",
                    "cat", "concat", "concatenate", "stack", "hstack", "vstack", "one_hot", "diag", "diag_embed"});
  kind.overwrites = name == "copy_";
  return kind;
}

// Needs the lock. An operator can be unregistered, and the address of its name reused.
const OpKind* kind_of(const char* name) {
  static auto& by_name = *new std::unordered_map<std::string, OpKind>;
  static auto& by_address = *new ska::flat_hash_map<const char*, const OpKind*>;
  const OpKind*& kind = by_address[name];
  if (!kind || kind->name != name) kind = &by_name.try_emplace(name, classify(name)).first->second;
  return kind;
}

template <class Visit>
void for_tensors(const c10::IValue& value, Visit&& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(*value.toTensor().unsafeGetTensorImpl());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef())
      if (item.isTensor()) for_tensors(item, visit);
  }
}

Access access_of(const c10::TensorImpl& tensor) {
  constexpr int64_t kAll = INT64_MAX >> 24;
  Access access{storage_address(&tensor), kAll, 0, kAll, c10::typeMetaToScalarType(tensor.dtype()), is_trained(&tensor)};
  if (auto sizes = plain_sizes(tensor); sizes && access.address) {
    c10::IntArrayRef strides = plain_strides(tensor);
    int64_t item = tensor.dtype().itemsize(), elements = 1, reach = 0;
    for (size_t i = 0; i < sizes->size(); ++i) elements *= strides[i] ? (*sizes)[i] : 1, reach += ((*sizes)[i] - 1) * strides[i];
    access.first_byte = plain_offset(tensor) * item;
    access.last_byte = access.first_byte + (reach + 1) * item - 1;
    access.bytes = std::clamp<int64_t>(reach + 1, 0, elements) * item;
  }
  return access;
}

// What the inputs hold between them, looking through those that are copies themselves.
Source source_of(c10::ArrayRef<Input> inputs, const Block& copy, int32_t site) {
  Source total{0, inputs[0].dtype, site};
  for (const Input& input : inputs) {
    const Block* block = find_block(input.address);
    const Usage* usage = block ? usage_of(*block) : nullptr;
    bool is_copy = usage && !usage->is_modified && !block->is_needed && usage->source.bytes && usage->source.bytes < input.bytes;
    total.bytes += is_copy ? usage->source.bytes : input.bytes;
    if (is_copy) total.dtype = usage->source.dtype, total.site = usage->source.site;
    if (usage && inputs.size() == 1 && block->span.device == copy.span.device && input.bytes == block->span.requested &&
        input.bytes == copy.span.requested)
      total.address = input.address, total.id = block->span.id;
  }
  return total;
}

void read_all(c10::ArrayRef<Input> inputs, int32_t site) {
  for (const Input& input : inputs)
    if (Block* block = find_block(input.address)) notice_read(*block, input, site);
}

struct Results {
  c10::SmallVector<const c10::TensorImpl*, 2> tensors;
  bool has_hidden_storage = false;  // a sparse tensor, say, can keep its inputs and shows none of them later
};

void apply(Thread& thread, const OpAccess& access, const Results& results) {
  const OpKind& kind = *access.kind;
  c10::ArrayRef<Input> inputs = access.inputs;
  auto is_returned = [&](const Input& input) {
    return std::any_of(results.tensors.begin(), results.tensors.end(), [&](auto* result) { return storage_address(result) == input.address; });
  };
  if (results.has_hidden_storage) {
    for (const Input& input : inputs) mark_needed(input.address);
    if (g_live.last_allocation_seq > access.seq)
      for (Block& block : g_live.blocks)
        if (block.total && block.span.id > access.seq) mark_needed(block.span.address);
    return;
  }
  if (kind.reads_no_data) inputs = {};
  if (kind.reads_only_first) inputs = inputs.slice(0, std::min<size_t>(inputs.size(), 1));
  bool has_out_argument = std::any_of(inputs.begin(), inputs.end(), [&](const Input& input) { return input.position && is_returned(input); });
  bool is_view = results.tensors.size() && inputs.size() && is_returned(inputs[0]) && !has_out_argument &&
                 !(kind.is_in_place || kind.is_opaque || kind.reads_first_if_unchanged) && g_live.last_allocation_seq <= access.seq;
  if (is_view) return;

  auto link = [&, made = nodes_made()](Block& block) {
    bool builds_graph = made != thread.nodes_before_op && g_observing == Observing::Everything;
    if (builds_graph && block.usage && block.span.category != Category::Parameter) link_to_node(block, autograd_thread_id(thread), made - 1);
  };
  int32_t site = -1;
  for (const Input& input : inputs) {
    Block* block = find_block(input.address);
    if (!block) continue;
    link(*block);
    if (site < 0 && block->usage) site = current_site(thread).id;
    // An in-place op that returns nothing works on lists, and may change any of them.
    bool is_target = kind.is_in_place ? !input.position : input.position && is_returned(input);
    bool may_change = kind.is_opaque || (kind.is_in_place && results.tensors.empty());
    Usage* usage = usage_of(*block);
    if (is_target || may_change) notice_write(*block, std::max(site, 0));
    if (is_target && kind.overwrites && usage && !usage->reads && inputs.size() == 2 && input.bytes == block->span.requested) {
      usage->source = source_of(inputs.slice(1), *block, site), usage->is_modified = false;
      if (usage->dtype == c10::ScalarType::Undefined) usage->dtype = input.dtype;
    }
    if (is_target && !may_change) continue;
    Input read = input;
    if (kind.selects && !input.position && results.tensors.size() == 1) read.bytes = std::min(read.bytes, plain_bytes(*results.tensors[0]));
    notice_read(*block, read, std::max(site, 0));
  }
  for (const c10::TensorImpl* result : results.tensors) {
    Block* block = find_block(storage_address(result));
    Usage* usage = block && block->span.id > access.seq ? usage_of(*block) : nullptr;
    if (!usage) continue;
    link(*block);
    usage->last_seq = g_live.seq;
    usage->dtype = c10::typeMetaToScalarType(result->dtype());
    if (auto sizes = plain_sizes(*result); sizes && is_row_major(*result) && plain_bytes(*result) == block->span.requested)
      if (std::all_of(sizes->begin(), sizes->end(), [](int64_t size) { return size <= INT32_MAX; })) usage->shape.assign(sizes->begin(), sizes->end());
    if (kind.copies && inputs.size()) usage->source = source_of(inputs, *block, block->span.site);
  }
}

}  // namespace

MEMTRACE_APART std::unique_ptr<OpAccess> before_op(Thread& thread, const at::RecordFunction& op) noexcept try {
  auto access = std::make_unique<OpAccess>();
  bool is_python = c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Python);
  size_t position = 0;
  for (const c10::IValue& value : op.inputs()) {
    for_tensors(value, [&](const c10::TensorImpl& tensor) {
      is_python |= tensor.is_python_dispatch();
      if (Access part = access_of(tensor); part.address) access->inputs.push_back({part, position});
    });
    ++position;
  }
  locked_if(g_allocations, [&] {
    count_observed_op();
    access->seq = g_live.seq, access->kind = kind_of(op.name());
    thread.observes_nested = is_python || access->kind->is_opaque;
    // Between observations few ops touch a suspect.
    auto is_watched = [](const Input& input) {
      const Block* block = find_block(input.address);
      return block && block->usage && usage_of(*block)->is_watched;
    };
    if (g_observing != Observing::Everything && std::none_of(access->inputs.begin(), access->inputs.end(), is_watched)) access->kind = nullptr;
  });
  if (!access->kind) return nullptr;
  thread.access = access.get();
  return access;
} catch (...) {  // an exotic tensor's fields cannot be read, so any block may be
  locked_if(g_allocations, mark_all_read);
  return nullptr;
}

MEMTRACE_APART void after_op(Thread& thread, const at::RecordFunction& op, const OpAccess& access) noexcept {
  Results results;
  for (const c10::IValue& value : op.outputs())
    for_tensors(value, [&](const c10::TensorImpl& tensor) {
      results.tensors.push_back(&tensor);
      results.has_hidden_storage |= !tensor.unsafe_storage() && !tensor.is_python_dispatch() && !tensor.key_set().has_any(c10::functorch_transforms_ks);
    });
  locked_if(g_allocations, [&] {
    apply(thread, access, results);
    if (thread.node.type) notice_new_nodes(autograd_thread_id(thread), thread.nodes_before_op, nodes_made());
  });
}

void before_nested_op(const at::RecordFunction& op) noexcept try {
  c10::SmallVector<Input, 4> inputs;
  for (const c10::IValue& value : op.inputs())
    for_tensors(value, [&](const c10::TensorImpl& tensor) { inputs.push_back({access_of(tensor)}); });
  Thread& thread = this_thread();
  locked_if(g_allocations, [&] {
    for (const Input& input : inputs)
      if (Block* block = find_block(input.address); block && block->usage) {
        notice_write(*block, 0);
        if (thread.access) thread.access->inputs.push_back(input);  // in use until the outermost op ends
      }
    read_all(inputs, 0);
  });
} catch (...) {
  locked_if(g_allocations, mark_all_read);
}

void notice_running_op(const Thread& thread) {
  if (thread.access) read_all(thread.access->inputs, 0);
}

}  // namespace memtrace
