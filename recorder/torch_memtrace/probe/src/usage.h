// How large blocks are used: when they were last read, how much of them, and what they are copies of.
//
// Ops' arguments cost too much to look at always. They are observed from start-up to the end of the first steps, then
// now and then. In between, only large blocks that were not read are watched. schema.py describes the tables.
#pragma once
#include <c10/core/ScalarType.h>

#include "events.h"

namespace memtrace {

enum class Observing : int8_t { Nothing, Suspects, Soon, Everything };  // Soon: everything, from the next op
extern std::atomic<Observing> g_observing;

constexpr int64_t kSmallestTracked = 64 << 10;

// The part of a block that one argument of an op covers.
struct Access {
  uintptr_t address;
  int64_t bytes, first_byte, last_byte;
  c10::ScalarType dtype;
  bool is_trained;  // a leaf that requires a gradient
};

// What a copy was first made from.
struct Source {
  int64_t bytes;  // of information; 0 for a block that is no copy
  c10::ScalarType dtype;
  int32_t site;  // where it became larger than that
  uintptr_t address;
  int64_t id;  // of the block that it equals, if any
};

struct Keeper {
  std::string path;  // empty for a reference that no variable explains
  bool is_users;
};

struct Usage {
  int64_t last_seq, last_ns, read_interval;
  int64_t backward_seq;  // when backward last reached an op that used it
  int64_t write_seq;     // when it last changed; never over for what is trained
  int32_t last_step, last_site, reads;
  uint64_t reading_sites;  // a bit for each, by its id
  Access read;             // of all reads together
  bool is_seen_from_birth, is_watched, is_modified, is_in_graph, has_row;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  std::vector<int32_t> shape;
  Source source;
  std::vector<Keeper> keepers;
};

struct Block;

// These need the lock.
Usage* usage_of(const Block& block);  // null if it has none
bool is_expanded(const Block& block, const Usage& usage);  // an unmodified copy of at most half as much
void notice_read(Block& block, const Access& access, int32_t site);
void notice_write(Block& block, int32_t site);
void mark_needed(uintptr_t address);  // for good: something can read it unseen
void mark_all_needed(bool on_host, bool on_gpus);
void mark_all_read();

void notice_running_op(const Thread& thread);  // whose arguments are otherwise counted at its end

void begin_usage(Block& block);
void end_usage(Block& block);
void write_usage_of_live_blocks();
void write_usage_at_oom();
void count_observed_op();  // starts or ends an observation if that is due
void observe_after_step();
void observe_after_window();
void observe_new_code();
void observe_after_peak(int device);
void restart_usage();
void reset_usage();

}  // namespace memtrace
