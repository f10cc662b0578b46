#include "shapes.h"

#include <ATen/record_function.h>

#include <unordered_map>

#include "hooks.h"
#include "tables.h"
#include "tensors.h"

namespace memtrace {
namespace {

constexpr int32_t kOpsAfterNewSite = 512, kOpsOfSecondStep = 50'000;
constexpr int32_t kMaxNestedOps = 300'000;  // in all; after these only the outermost ops are watched
constexpr size_t kFormsPerSize = 12;
// Where sizes keep changing, a site's further shapes are written only if they are live at a peak or an OOM.
constexpr uint8_t kWrittenPerSite = 12;
constexpr size_t kMaxSizes = 50'000, kMaxUnwritten = 16'000, kMaxLimits = 256;
constexpr int kMaxDimensions = 8, kMaxInputs = 6, kMaxDepth = 16, kMaxBlocks = 32;

struct Shape {
  int8_t dimensions;  // -1 if unknown
  c10::ScalarType dtype;
  int64_t sizes[kMaxDimensions];
  int64_t strides[kMaxDimensions];
};

struct Input {
  Shape shape;
  uintptr_t address;
};

struct RunningOp {
  const char* name;
  int input_count;
  Input inputs[kMaxInputs];
  Shape wanted;  // the sizes that a factory was given
};

struct NewBlock {
  Span span;
  Shape shape;
  int maker;     // the depth of the innermost op that had tensors as inputs; -1 once that has ended
  int32_t form;  // if this block is the first to have it
};

struct Running {
  RunningOp ops[kMaxDepth];
  NewBlock blocks[kMaxBlocks];
  int block_count;
  bool is_writing;  // an op that has begun to write its forms writes them all
};
thread_local Running t_running;

struct Description {
  Span span;
  std::string op, inputs, own_shape, strides;
  std::vector<int32_t> sources;
  Shape shape;
  bool is_nested;
};

struct Form {
  int32_t id;
  uint64_t identity;
};

auto& by_size = *new ska::flat_hash_map<uint64_t, std::vector<Form>>;
auto& unwritten = *new std::unordered_map<int32_t, Description>;
auto& written_per_site = *new std::vector<uint8_t>;
auto& limits = *new ska::flat_hash_set<uint64_t>;
std::atomic<int32_t> nested_ops_left;
int32_t last_form_id;

uint64_t mix(uint64_t hash, uint64_t word) { return ((hash << 29 | hash >> 35) ^ word) * 0x9E3779B97F4A7C15; }
uint64_t size_key(const Span& span) { return mix(mix(span.site, span.device), span.requested); }

uint64_t mix(uint64_t hash, const Shape& shape) {
  for (int i = 0; i < shape.dimensions; ++i) hash = mix(mix(hash, shape.sizes[i]), shape.strides[i]);
  return mix(hash, uint64_t(shape.dtype));
}

Shape shape_from(c10::IntArrayRef sizes, c10::ScalarType dtype, c10::IntArrayRef strides = {}) {
  if (sizes.size() > kMaxDimensions) return {-1, dtype};
  Shape shape{int8_t(sizes.size()), dtype};
  std::copy(sizes.begin(), sizes.end(), shape.sizes);
  std::copy(strides.begin(), strides.end(), shape.strides);
  return shape;
}

template <class Visit>
void for_tensors(const c10::IValue& value, Visit&& visit) {
  if (value.isTensorList() || value.isOptionalTensorList())
    for (const c10::IValue& item : value.toListRef()) for_tensors(item, visit);
  if (!value.isTensor() || !value.toTensor().defined()) return;
  const c10::TensorImpl* tensor = value.toTensor().unsafeGetTensorImpl();
  auto sizes = plain_sizes(*tensor);
  if (sizes && plain_elements(*tensor))
    visit(*tensor, shape_from(*sizes, c10::typeMetaToScalarType(tensor->dtype()), plain_strides(*tensor)));
}

std::string list_text(const int64_t* numbers, int count) {
  std::string text = "[";
  for (int i = 0; i < count; ++i) text += (i ? ", " : "") + std::to_string(numbers[i]);
  return text + "]";
}

std::string sizes_text(const Shape& shape) { return list_text(shape.sizes, shape.dimensions); }
std::string strides_text(const Shape& shape) { return list_text(shape.strides, shape.dimensions); }

std::string dtype_text(const Shape& shape) { return std::string(c10::getDtypeNames(shape.dtype).first); }

// A form, or minus the category of a block that is model state, or 0.
int32_t source_of(const Block* block) {
  if (!block) return 0;
  if (block->span.category >= Category::Parameter && block->span.category <= Category::Buffer) return -int(block->span.category);
  auto found = block->form ? by_size.end() : by_size.find(size_key(block->span));
  return found == by_size.end() || found->second.empty() ? block->form : found->second[0].id;
}

Description describe(const Span& span, const Shape& shape, const RunningOp& op, bool is_nested) {
  Description result{span, op.name, {}, {}, strides_text(shape), {}, shape, is_nested};
  if (shape.dimensions >= 0 && shape.dtype != c10::ScalarType::Undefined) result.own_shape = dtype_text(shape) + sizes_text(shape);
  for (const Input& input : c10::ArrayRef(op.inputs, op.input_count)) {
    result.inputs += (result.inputs.empty() ? "" : ", ") + dtype_text(input.shape) + sizes_text(input.shape);
    result.strides += ", " + strides_text(input.shape);
    result.sources.push_back(source_of(find_block(input.address)));
  }
  return result;
}

void write(int32_t id, const Description& form) {
  bool has_dtype = form.shape.dtype != c10::ScalarType::Undefined;
  note("forms", {id, form.span.site, form.span.device, form.span.requested, form.span.allocated_step, form.op, form.is_nested,
                 has_dtype ? Value(dtype_text(form.shape)) : Value(),
                 form.shape.dimensions < 0 ? Value() : Value(sizes_text(form.shape)), form.inputs, form.sources});
  note("form_layouts", {id, form.own_shape, form.strides});
}

void write_once(int32_t id) {
  if (auto entry = unwritten.extract(id)) write(id, entry.mapped());
}

// By where the inputs were made and not by their forms, or each turn of a loop would seem new.
uint64_t identity_of(const NewBlock& block, const RunningOp& op) {
  uint64_t hash = mix(std::hash<std::string_view>()(op.name), block.shape);
  for (const Input& input : c10::ArrayRef(op.inputs, op.input_count)) {
    const Block* source = find_block(input.address);
    hash = mix(hash, input.shape);
    if (source && source_of(source) >= 0) hash = mix(mix(hash, size_key(source->span)), source->form_turn);
  }
  return hash;
}

void assign_form(NewBlock& block, const RunningOp& op, bool is_nested) {
  std::vector<Form>& forms = by_size[size_key(block.span)];
  uint64_t identity = identity_of(block, op);
  auto form = std::find_if(forms.begin(), forms.end(), [&](const Form& known) { return known.identity == identity; });
  if (form == forms.end() && forms.size() < (is_nested ? kFormsPerSize : 1)) {
    form = forms.insert(form, {block.form = ++last_form_id, identity});
    unwritten[block.form] = describe(block.span, block.shape, op, is_nested);
  }
  auto* live = find_block(block.span.address);
  if (form == forms.end() || !live || live->span.id != block.span.id) return;
  live->form = form->id;
  live->form_turn = form - forms.begin();
}

// By now the outermost op has given the shape that the program sees.
void settle_form(const NewBlock& block) {
  auto entry = unwritten.find(block.form);
  if (entry == unwritten.end()) return;
  entry->second.shape = block.shape;
  if (written_per_site.size() <= size_t(block.span.site)) written_per_site.resize(block.span.site + 1);
  uint8_t& written = written_per_site[block.span.site];
  t_running.is_writing |= written < kWrittenPerSite;
  written += written < kWrittenPerSite;
  if (t_running.is_writing) write_once(block.form);
}

// A recurrent layer makes more blocks in one op than fit.
void forget_finished_blocks(Running& running) {
  NewBlock *first = running.blocks, *end = first + running.block_count;
  for (NewBlock* block = first; block != end; ++block)
    if (block->maker < 0) settle_form(*block);
  running.block_count = std::remove_if(first, end, [](const NewBlock& block) { return block.maker < 0; }) - first;
}

// A split or a slice that took the whole of a dimension would cut a larger one.
void notice_limit(const at::RecordFunction& range, const Shape& shape) {
  auto inputs = range.inputs();
  std::string_view op = range.name();
  bool is_split = op == "aten::split" && inputs.size() == 3, is_slice = op == "aten::slice" && inputs.size() == 5;
  if (!is_split && !is_slice) return;
  const c10::IValue &dimension = inputs[is_split ? 2 : 1], &end = inputs[is_split ? 1 : 3];
  if (!dimension.isInt() || shape.dimensions <= 0) return;
  int64_t size = shape.sizes[(dimension.toInt() % shape.dimensions + shape.dimensions) % shape.dimensions];
  int64_t start = is_slice && inputs[2].isInt() ? std::max<int64_t>(inputs[2].toInt(), -INT32_MAX) : 0;
  int64_t limit = start < 0 ? -start : start == 0 && end.isInt() ? end.toInt() : 0;  // the last so many, or the first
  if (limit >= size && limit < INT32_MAX)
    locked_if(g_allocations, [&] {
      int64_t elements = c10::multiply_integers(shape.sizes, shape.sizes + shape.dimensions);
      if (limits.size() < kMaxLimits && limits.insert(mix(mix(elements, size), limit)).second)
        note("size_limits", {size, elements, limit});
    });
}

}  // namespace

std::atomic<int32_t> g_ops_to_describe;
int32_t g_newest_site;

FormText shape_of_tensor(const void* tensor_impl) {
  const auto& tensor = *static_cast<const c10::TensorImpl*>(tensor_impl);
  auto sizes = plain_sizes(tensor);
  if (!sizes || sizes->size() > kMaxDimensions) return {};
  Shape shape = shape_from(*sizes, c10::typeMetaToScalarType(tensor.dtype()));
  return {dtype_text(shape), sizes_text(shape), plain_elements(tensor)};
}

Watch watch_next_op() {
  --g_ops_to_describe;
  return nested_ops_left > 0 && --nested_ops_left > 0 ? Watch::Nested : Watch::Outermost;
}

void enter_op(Thread& thread, const at::RecordFunction& range) noexcept try {
  int depth = thread.watched_ops++;
  if (depth >= kMaxDepth) return;
  RunningOp& op = t_running.ops[depth];
  op.name = range.name();
  op.input_count = 0;
  op.wanted = {-1, c10::ScalarType::Undefined};
  if (!depth) t_running.block_count = 0, t_running.is_writing = false;
  for (const c10::IValue& value : range.inputs())
    for_tensors(value, [&](const c10::TensorImpl& tensor, const Shape& shape) {
      if (op.input_count < kMaxInputs && shape.dimensions >= 0) op.inputs[op.input_count++] = {shape, storage_address(&tensor)};
    });
  if (range.inputs().size() && range.inputs()[0].isIntList()) op.wanted = shape_from(range.inputs()[0].toDimVector(), op.wanted.dtype);
  if (!depth && op.input_count) notice_limit(range, op.inputs[0].shape);
} catch (...) {  // an exotic tensor has no shape to give
}

void leave_op(Thread& thread, const at::RecordFunction& range) noexcept try {
  int depth = --thread.watched_ops;
  Running& running = t_running;
  if (depth >= kMaxDepth || !running.block_count) return;
  NewBlock *first = running.blocks, *end = first + running.block_count;
  for (const c10::IValue& value : range.outputs())
    for_tensors(value, [&](const c10::TensorImpl& tensor, const Shape& shape) {
      NewBlock* block = end;
      while (block-- != first)
        if (uintptr_t(block->span.address) == storage_address(&tensor)) {
          if (plain_bytes(tensor) == block->span.requested || block->shape.dimensions < 0) block->shape = shape;
          return;
        }
    });
  locked_if(g_allocations, [&] {
    if (!depth && (by_size.size() > kMaxSizes || unwritten.size() > kMaxUnwritten)) by_size = {}, unwritten = {};
    for (NewBlock* block = first; block != end; ++block) {
      if (block->maker == depth) assign_form(*block, running.ops[std::exchange(block->maker, -1)], thread.watch == Watch::Nested);
      if (!depth) settle_form(*block);
    }
  });
} catch (...) {
}

void notice_form(Thread& thread, const Span& block) {
  if (by_size.size() > 2 * kMaxSizes) by_size = {};
  bool is_new = block.site > g_newest_site || (block.requested >= kLargeForm && by_size.emplace(size_key(block), std::vector<Form>()).second);
  g_newest_site = std::max(g_newest_site, block.site);
  if (is_new && g_ops_to_describe < kOpsAfterNewSite) g_ops_to_describe = kOpsAfterNewSite;
  if (!thread.watched_ops || !block.site) return;
  if (t_running.block_count == kMaxBlocks) forget_finished_blocks(t_running);
  if (t_running.block_count == kMaxBlocks) return;
  int maker = std::min(thread.watched_ops, kMaxDepth) - 1;
  while (maker && !t_running.ops[maker].input_count) --maker;
  t_running.blocks[t_running.block_count++] = {block, {-1, c10::ScalarType::Undefined}, maker, 0};
}

void notice_failed_request(Thread& thread, int32_t site, int device, int64_t bytes) {
  Span span{};
  span.site = site, span.device = device, span.requested = bytes, span.allocated_step = g_step;
  if (auto found = by_size.find(size_key(span)); found != by_size.end())
    for (const Form& form : found->second) write_once(form.id);
  const Shape& wanted = t_running.ops[std::clamp(thread.watched_ops, 1, kMaxDepth) - 1].wanted;
  if (thread.watched_ops) write(++last_form_id, describe(span, wanted, t_running.ops[0], false));
}

void write_forms_of(const std::vector<Row>& checkpoint) {
  for (const Row& row : checkpoint)
    if (auto found = unwritten.empty() ? by_size.end() : by_size.find(size_key(row.span)); found != by_size.end())
      for (const Form& form : found->second) write_once(form.id);
}

// An op is unwatched until it has allocated at a new site, so the whole of the second step is watched.
void watch_forms(int32_t step) {
  if (step <= 2) g_ops_to_describe = step == 1 ? kOpsOfSecondStep : kOpsAfterNewSite;
}

void reset_forms() {
  by_size = {}, unwritten = {}, written_per_site = {}, limits = {};
  nested_ops_left = kMaxNestedOps;
  watch_forms(0);
}

}  // namespace memtrace
