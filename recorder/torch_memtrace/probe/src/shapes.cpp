#include "shapes.h"

#include <ATen/record_function.h>

#include <charconv>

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

// Text is made only of the few that are written. Until then the shapes are in `numbers`.
struct Form {
  uint64_t identity;
  int64_t requested;
  int32_t site, step;
  int32_t next;        // of the same site and size; 0 if none
  uint32_t inputs_at;  // its shape as its op returned it, and then each input's shape and source
  uint32_t shape_at;
  Name op;
  int8_t device, input_count;
  bool is_nested, is_written;
};

auto& forms = *new std::vector<Form>;  // the latest, up to last_form_id
auto& numbers = *new c10::SmallVector<int64_t, 1>;
auto& by_size = *new ska::flat_hash_map<uint64_t, int32_t>;  // the first form's id, or 0
size_t unwritten;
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

// Only as many sizes and strides are set as there are dimensions.
void set_shape(Shape& shape, c10::IntArrayRef sizes, c10::ScalarType dtype, const int64_t* strides = nullptr) {
  shape.dtype = dtype;
  shape.dimensions = sizes.size() > kMaxDimensions ? -1 : sizes.size();
  for (int i = 0; i < shape.dimensions; ++i) shape.sizes[i] = sizes[i], shape.strides[i] = strides ? strides[i] : 0;
}

void set_unknown(Shape& shape) { shape.dimensions = -1, shape.dtype = c10::ScalarType::Undefined; }

// False if it has no elements, or its sizes are not plain numbers.
bool read_shape(const c10::TensorImpl& tensor, Shape& shape) {
  auto sizes = plain_sizes(tensor);
  if (!sizes || std::find(sizes->begin(), sizes->end(), 0) != sizes->end()) return false;
  set_shape(shape, *sizes, c10::typeMetaToScalarType(tensor.dtype()), plain_strides(tensor).data());
  return true;
}

// Until `visit` returns false.
template <class Visit>
void for_tensors(c10::ArrayRef<c10::IValue> values, Visit&& visit) {
  auto visit_one = [&](const c10::IValue& value) {
    return !value.isTensor() || !value.toTensor().defined() || visit(*value.toTensor().unsafeGetTensorImpl());
  };
  for (const c10::IValue& value : values) {
    if (!visit_one(value)) return;
    if (!value.isList() || !(value.isTensorList() || value.isOptionalTensorList())) continue;
    for (const c10::IValue& item : value.toListRef())
      if (!visit_one(item)) return;
  }
}

uint32_t keep(const Shape& shape) {
  int64_t packed[1 + 2 * kMaxDimensions], *end = packed;
  *end++ = uint8_t(shape.dimensions) | int64_t(shape.dtype) << 8;
  for (int i = 0; i < shape.dimensions; ++i) *end++ = shape.sizes[i], *end++ = shape.strides[i];
  numbers.append(packed, end);
  return numbers.size() - (end - packed);
}

Shape kept_shape(uint32_t& at) {
  Shape shape{int8_t(numbers[at]), c10::ScalarType(numbers[at] >> 8)};
  ++at;
  for (int i = 0; i < shape.dimensions; ++i) shape.sizes[i] = numbers[at++], shape.strides[i] = numbers[at++];
  return shape;
}

std::string& append_list(std::string& text, const int64_t* list, int count) {
  char digits[kMaxDimensions * 22 + 2] = "[", *end = digits + 1;
  for (int i = 0; i < count; ++i) {
    if (i) *end++ = ',', *end++ = ' ';
    end = std::to_chars(end, std::end(digits), list[i]).ptr;
  }
  *end++ = ']';
  return text.append(digits, end - digits);
}

std::string dtype_text(const Shape& shape) { return std::string(c10::getDtypeNames(shape.dtype).first); }

std::string sizes_text(const Shape& shape, std::string text = {}) {
  return std::move(append_list(text, shape.sizes, shape.dimensions));
}

Form* find_form(int32_t id) {
  size_t age = last_form_id - id;
  return age < forms.size() ? &forms[forms.size() - 1 - age] : nullptr;
}

// A form, or minus the category of a block that is model state, or 0.
int32_t source_of(const Block* block) {
  if (!block) return 0;
  if (block->span.category >= Category::Parameter && block->span.category <= Category::Buffer) return -int(block->span.category);
  auto found = block->form ? by_size.end() : by_size.find(size_key(block->span));
  return found == by_size.end() ? block->form : found->second;
}

int32_t add_form(const Span& span, const Shape& shape, const RunningOp& op, const int32_t* sources, uint64_t identity, bool is_nested) {
  uint32_t at = keep(shape);
  for (int i = 0; i < op.input_count; ++i) keep(op.inputs[i].shape), numbers.push_back(sources[i]);
  forms.push_back({identity, span.requested, span.site, span.allocated_step, 0, at, at, intern(op.name), span.device, int8_t(op.input_count), is_nested});
  ++unwritten;
  return ++last_form_id;
}

void write_once(int32_t id) {
  Form* form = find_form(id);
  if (!form || std::exchange(form->is_written, true)) return;
  uint32_t at = form->inputs_at;
  Shape own = kept_shape(at), shape = kept_shape(form->shape_at);
  std::string inputs, strides;
  std::vector<int32_t> sources(form->input_count);
  append_list(strides, own.strides, own.dimensions);
  for (int32_t& source : sources) {
    Shape input = kept_shape(at);
    source = numbers[at++];
    if (!inputs.empty()) inputs += ", ";
    append_list(inputs += c10::getDtypeNames(input.dtype).first, input.sizes, input.dimensions);
    append_list(strides += ", ", input.strides, input.dimensions);
  }
  auto has_dtype = [](const Shape& shape) { return shape.dtype != c10::ScalarType::Undefined; };
  note("forms", {id, form->site, form->device, form->requested, form->step, text_of(form->op), form->is_nested,
                 has_dtype(shape) ? Value(dtype_text(shape)) : Value(), shape.dimensions < 0 ? Value() : Value(sizes_text(shape)),
                 std::move(inputs), std::move(sources)});
  note("form_layouts", {id, own.dimensions >= 0 && has_dtype(own) ? sizes_text(own, dtype_text(own)) : "", std::move(strides)});
  if (!--unwritten) numbers.clear();
}

void write_forms_like(const Span& span) {
  auto found = by_size.find(size_key(span));
  for (int32_t id = found == by_size.end() ? 0 : found->second; id; id = find_form(id)->next) write_once(id);
}

void assign_form(NewBlock& block, const RunningOp& op, bool is_nested) {
  // By where the inputs were made and not by their forms, or each turn of a loop would seem new.
  uint64_t identity = mix(std::hash<std::string_view>()(op.name), block.shape);
  int32_t sources[kMaxInputs];
  for (int i = 0; i < op.input_count; ++i) {
    const Block* source = find_block(op.inputs[i].address);
    identity = mix(identity, op.inputs[i].shape);
    if ((sources[i] = source_of(source)) >= 0 && source) identity = mix(mix(identity, size_key(source->span)), source->form_turn);
  }
  int32_t &first = by_size[size_key(block.span)], id = first, previous = 0;
  size_t turn = 0;
  for (; id && find_form(id)->identity != identity; ++turn) id = find_form(previous = id)->next;
  if (!id && turn < (is_nested ? kFormsPerSize : 1)) {
    id = block.form = add_form(block.span, block.shape, op, sources, identity, is_nested);
    (previous ? find_form(previous)->next : first) = id;
  }
  auto* live = find_block(block.span.address);
  if (!id || !live || live->span.id != block.span.id) return;
  live->form = id;
  live->form_turn = turn;
}

// By now the outermost op has given the shape that the program sees.
void settle_form(Running& running, const NewBlock& block) {
  Form* form = find_form(block.form);
  if (!form || form->is_written) return;
  form->shape_at = keep(block.shape);
  if (written_per_site.size() <= size_t(block.span.site)) written_per_site.resize(block.span.site + 1);
  uint8_t& written = written_per_site[block.span.site];
  running.is_writing |= written < kWrittenPerSite;
  written += written < kWrittenPerSite;
  if (running.is_writing) write_once(block.form);
}

// What is at a peak is written first. `allowance` is how many times the limits may be exceeded.
void forget_forms_if_many(size_t allowance) {
  if (by_size.size() <= allowance * kMaxSizes && unwritten <= allowance * kMaxUnwritten) return;
  checkpoint_peaks();
  forms.clear(), numbers.clear(), by_size.clear();
  unwritten = 0;
}

// A recurrent layer makes more blocks in one op than fit.
void forget_finished_blocks(Running& running) {
  NewBlock *first = running.blocks, *end = first + running.block_count;
  for (NewBlock* block = first; block != end; ++block)
    if (block->maker < 0) settle_form(running, *block);
  running.block_count = std::remove_if(first, end, [](const NewBlock& block) { return block.maker < 0; }) - first;
}

// A split or a slice that took the whole of a dimension would cut a larger one.
void notice_limit(const at::RecordFunction& range, const Shape& shape) {
  auto inputs = range.inputs();
  bool is_split = inputs.size() == 3 && !strcmp(range.name(), "aten::split");
  bool is_slice = inputs.size() == 5 && !strcmp(range.name(), "aten::slice");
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
  Shape shape;
  if (!read_shape(tensor, shape) || shape.dimensions < 0) return {};
  return {dtype_text(shape), sizes_text(shape), plain_elements(tensor)};
}

MEMTRACE_APART Watch watch_next_op() {
  --g_ops_to_describe;
  return nested_ops_left > 0 && --nested_ops_left > 0 ? Watch::Nested : Watch::Outermost;
}

MEMTRACE_APART void enter_op(Thread& thread, const at::RecordFunction& range) noexcept try {
  int depth = thread.watched_ops++;
  if (depth >= kMaxDepth) return;
  Running& running = t_running;
  RunningOp& op = running.ops[depth];
  op.name = range.name();
  op.input_count = 0;
  set_unknown(op.wanted);
  if (!depth) running.block_count = 0, running.is_writing = false;
  auto inputs = range.inputs();
  for_tensors(inputs, [&](const c10::TensorImpl& tensor) {
    Input& input = op.inputs[op.input_count];
    if (read_shape(tensor, input.shape) && input.shape.dimensions >= 0) input.address = storage_address(&tensor), ++op.input_count;
    return op.input_count < kMaxInputs;
  });
  if (inputs.size() && inputs[0].isIntList()) set_shape(op.wanted, inputs[0].toDimVector(), op.wanted.dtype);
  if (!depth && op.input_count) notice_limit(range, op.inputs[0].shape);
} catch (...) {  // an exotic tensor has no shape to give
}

MEMTRACE_APART void leave_op(Thread& thread, const at::RecordFunction& range) noexcept try {
  int depth = --thread.watched_ops;
  Running& running = t_running;
  if (depth >= kMaxDepth || !running.block_count) return;
  NewBlock *first = running.blocks, *end = first + running.block_count;
  for_tensors(range.outputs(), [&](const c10::TensorImpl& tensor) {
    int64_t address = storage_address(&tensor);
    for (NewBlock* block = end; block-- != first;)
      if (block->span.address == address) {
        if (block->shape.dimensions < 0 || plain_bytes(tensor) == block->span.requested) read_shape(tensor, block->shape);
        break;
      }
    return true;
  });
  locked_if(g_allocations, [&] {
    for (NewBlock* block = first; block != end; ++block) {
      if (block->maker == depth) assign_form(*block, running.ops[std::exchange(block->maker, -1)], thread.watch == Watch::Nested);
      if (!depth) settle_form(running, *block);
    }
  });
} catch (...) {
}

MEMTRACE_APART void notice_form(Thread& thread, const Span& block) {
  forget_forms_if_many(2);
  bool is_new = block.site > g_newest_site || (block.requested >= kLargeForm && by_size.emplace(size_key(block), 0).second);
  g_newest_site = std::max(g_newest_site, block.site);
  if (is_new && g_ops_to_describe < kOpsAfterNewSite) g_ops_to_describe.store(kOpsAfterNewSite, std::memory_order_relaxed);
  if (!thread.watched_ops || !block.site) return;
  Running& running = t_running;
  if (running.block_count == kMaxBlocks) forget_finished_blocks(running);
  if (running.block_count == kMaxBlocks) return;
  NewBlock& added = running.blocks[running.block_count++];
  added.span = block, added.form = 0, added.maker = std::min(thread.watched_ops, kMaxDepth) - 1;
  set_unknown(added.shape);
  while (added.maker && !running.ops[added.maker].input_count) --added.maker;
}

void notice_failed_request(Thread& thread, int32_t site, int device, int64_t bytes) {
  Span span{};
  span.site = site, span.device = device, span.requested = bytes, span.allocated_step = g_step;
  write_forms_like(span);
  if (!thread.watched_ops) return;
  const RunningOp& op = t_running.ops[0];
  int32_t sources[kMaxInputs];
  for (int i = 0; i < op.input_count; ++i) sources[i] = source_of(find_block(op.inputs[i].address));
  write_once(add_form(span, t_running.ops[std::min(thread.watched_ops, kMaxDepth) - 1].wanted, op, sources, 0, false));
}

void write_forms_of(const std::vector<Row>& checkpoint) {
  for (const Row& row : checkpoint)
    if (unwritten) write_forms_like(row.span);
}

// An op is unwatched until it has allocated at a new site, so the whole of the second step is watched.
void watch_forms(int32_t step) {
  forget_forms_if_many(1);  // between steps, so that all of the next has its forms at a peak or an OOM
  if (step <= 2) g_ops_to_describe = step == 1 ? kOpsOfSecondStep : kOpsAfterNewSite;
}

void reset_forms() {
  forms = {}, numbers.clear(), by_size = {}, written_per_site = {}, limits = {};
  unwritten = 0;
  nested_ops_left = kMaxNestedOps;
  watch_forms(0);
}

}  // namespace memtrace
