// The table of live blocks and segments. It stays right when rows are dropped, and checkpoints come from it.
// Every function needs the lock.
#pragma once
#include <optional>

#include "events.h"

namespace memtrace {

struct Placement {
  int device;
  uintptr_t address;
  int64_t bytes, requested;
  int32_t stream, pool;
  bool is_shared;
};

void on_alloc(const Placement& block);
void on_free(uintptr_t address, bool deferred = false);
void on_free_completed(uintptr_t address);
void on_segment(Kind kind, const Placement& segment);
void on_oom(const Placement& request, int64_t device_free_bytes, const Value& limit_bytes, const char* requester = nullptr);

void label(uintptr_t address, Category category, int32_t owner);
void label_gradient(uintptr_t gradient, uintptr_t variable);
int32_t owner_of(uintptr_t address);
int64_t labels_changed();

// While recording is off, events change the table but make no rows, and new blocks have no site.
void forget_segments();
bool is_live(uintptr_t address);
std::optional<Placement> placement_of(uintptr_t address);

bool ends_at_oom();
int64_t last_seq();
int64_t allocated_bytes(int device);
int64_t private_cpu_bytes();
int64_t reserved_bytes(int device);
void finish_step();
void close_window(bool at_step);
void checkpoint_everything();  // opens a new event file
void checkpoint_peaks();
void share_everything();  // at a start, since nothing was shared while recording was off
void mark_gap();
void reset_live_blocks();

}  // namespace memtrace
