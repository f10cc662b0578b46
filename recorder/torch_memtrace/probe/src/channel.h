// The memory that the job shares with its writer. channel/shared_memory.py has the same layout, and the reading side.
// Everything here needs the lock, except reading the header.
#pragma once
#include <atomic>
#include <initializer_list>

#include "core.h"

namespace memtrace {

// Each word has one author, and each author has cache lines of its own.
struct Header {
  using Word = std::atomic<int64_t>;
  alignas(128) Word events_head;
  Word seq, step, dropped, cpu_bytes, notes_head, urgent, heap_scan_wanted, notes_origin, patterns_head;
  alignas(128) Word events_tail;
  Word notes_tail, tasks_asked, checkpoint_asked, stacks_are_full;
};
extern std::atomic<Header*> g_header;  // never null

inline Header& header() { return *g_header.load(std::memory_order_relaxed); }
inline void publish(Header::Word& word, int64_t value) { word.store(value, std::memory_order_release); }
inline int64_t observe(const Header::Word& word) { return word.load(std::memory_order_acquire); }

constexpr size_t kEventRows = 1 << 17;
void* event_memory();
void* pattern_memory();
constexpr size_t kTotalsBytes = 6 << 20;
void* totals_memory();
void use_channel(void* address);  // null for none

// A row of any table but the event tables.
void note(const char* table, std::initializer_list<Value> values);
bool has_space_for_notes(size_t count);
void note_missing(const char* what, const char* why);  // once for each `what`

enum class Message : uint32_t { Json, Events, Checkpoint, CompactCheckpoint };
bool send_checkpoint(Message kind, std::string_view heading, std::string_view rows);  // false if it does not fit
int64_t unread_bytes();

// Has the writer write now what it would otherwise collect for a fifth of a second.
inline void request_flush() { publish(header().urgent, header().urgent.load(std::memory_order_relaxed) + 1); }

}  // namespace memtrace
