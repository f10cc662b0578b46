// Records each block's dtype and shape, and the tensors that it was computed from. The trace calls that a form.
//
// Ops' arguments cost too much to look at always. But steps repeat, so they are watched only for a while after
// something new was allocated: a block at a new site, or a large one of a new size.
#pragma once
#include "events.h"

namespace at {
struct RecordFunction;
}

namespace memtrace {

extern std::atomic<int32_t> g_ops_to_describe;
Watch watch_next_op();
void enter_op(Thread& thread, const at::RecordFunction& op) noexcept;
void leave_op(Thread& thread, const at::RecordFunction& op) noexcept;

struct FormText {
  std::string dtype, shape;
  int64_t elements;  // 0 if its sizes are unknown
};
FormText shape_of_tensor(const void* tensor_impl);

// These need the lock.
constexpr int64_t kLargeForm = 256 << 10;
extern int32_t g_newest_site;
void notice_form(Thread& thread, const Span& block);
inline bool may_have_new_form(const Thread& thread, const Span& block, int64_t previous_size) {
  return thread.watched_ops || block.site > g_newest_site || (block.requested != previous_size && block.requested >= kLargeForm);
}
void notice_failed_request(Thread& thread, int32_t site, int device, int64_t bytes);
void write_forms_of(const std::vector<Row>& checkpoint);
void watch_forms(int32_t step);
void reset_forms();

}  // namespace memtrace
