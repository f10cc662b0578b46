#include "calls.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <unordered_map>

namespace values {
namespace {

auto* list_kinds() {
  auto* kinds = new std::unordered_map<std::string_view, Kind>;
  auto add = [&](Kind kind, std::initializer_list<const char*> ops) {
    for (const char* op : ops) kinds->emplace(op, kind);
  };
  add(Kind::Allocation, {"aten::empty", "aten::empty_strided"});
  add(Kind::Resize, {"aten::resize_"});
  add(Kind::Copy, {"aten::copy_"});
  add(Kind::Fill, {"aten::fill_", "aten::zero_", "aten::_foreach_zero_", "aten::_foreach_copy_"});
  add(Kind::Concatenation, {"aten::cat"});
  add(Kind::Product, {"aten::mm", "aten::addmm", "aten::addmm_", "aten::bmm", "aten::baddbmm", "aten::_int_mm"});
  add(Kind::Histogram, {"aten::histc"});
  add(Kind::Extreme, {"aten::any", "aten::all", "aten::amax", "aten::amin"});
  add(Kind::Sum, {"aten::sum"});
  add(Kind::Choice, {"aten::argmax", "aten::argmin", "aten::max", "aten::min", "aten::topk", "aten::sort", "aten::kthvalue",
                     "aten::median", "aten::multinomial"});
  add(Kind::UsuallyFalse, {"aten::isnan", "aten::isinf", "aten::isposinf", "aten::isneginf", "aten::isin", "aten::_is_any_true"});
  add(Kind::UsuallyTrue, {"aten::isfinite", "aten::isclose", "aten::_is_all_true"});
  add(Kind::OverflowCheck, {"aten::_amp_foreach_non_finite_check_and_unscale_"});
  add(Kind::Item, {"aten::_local_scalar_dense"});
  add(Kind::Equal, {"aten::equal"});
  add(Kind::Nonzero, {"aten::nonzero"});
  add(Kind::Selection, {"aten::_unique", "aten::_unique2", "aten::unique_dim", "aten::unique_consecutive",
                        "aten::unique_dim_consecutive", "torchvision::nms"});
  add(Kind::Coalesce, {"aten::_coalesce"});
  add(Kind::StatusCheck, {"aten::_linalg_check_errors"});
  return kinds;
}

bool is_plain(const at::Tensor& tensor, c10::DeviceType device) {
  constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Functionalize, c10::DispatchKey::ZeroTensor});
  if (!tensor.defined() || !tensor.key_set().has(c10::DispatchKey::Dense) || tensor.is_nested()) return false;
  if (tensor.key_set().has_any(kWrappers | c10::functorch_transforms_ks)) return false;
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  if (!storage || storage.device_type() != device) return false;
  return !tensor.key_set().has(c10::DispatchKey::Python) || storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get();
}

}  // namespace

Kind kind_of(const char* op) {
  static const auto* kinds = list_kinds();  // never destroyed: ops still run at exit
  auto found = kinds->find(op);
  return found == kinds->end() ? Kind::Ordinary : found->second;
}

c10::IValue Call::argument(std::string_view argument_name) const {
  auto index = op->schema().argumentIndexWithName(argument_name);
  return index ? arguments.at(*index) : c10::IValue();
}

bool Call::find_op() {
  if (op) return true;
  if (auto full_name = static_cast<const at::RecordFunction*>(range)->operator_name())
    op = c10::Dispatcher::singleton().findSchema(*full_name);
  return op.has_value();
}

bool Call::hides_nested_ops() const {
  if (kind < Kind::Choice) return false;
  if (kind == Kind::Coalesce) return true;
  return std::all_of(arguments.begin(), arguments.end(), [](auto& each) { return !each.isTensor() || is_on_gpu(each.toTensor()); });
}

bool is_on_gpu(const at::Tensor& tensor) { return is_plain(tensor, c10::kCUDA); }
bool is_on_cpu(const at::Tensor& tensor) { return is_plain(tensor, c10::kCPU); }

void add_tensors(const c10::IValue& value, Tensors& tensors) {
  if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
  if (value.isList())
    for (const c10::IValue& element : value.toListRef()) add_tensors(element, tensors);
}

}  // namespace values
