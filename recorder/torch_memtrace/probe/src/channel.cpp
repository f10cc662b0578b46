#include "channel.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "events.h"

namespace memtrace {
namespace {

constexpr size_t kEventsAt = 1 << 20, kPatternsAt = kEventsAt + kEventRows * sizeof(Compact);
constexpr size_t kTotalsAt = kPatternsAt + kEventRows * sizeof(Pattern), kNotesAt = kTotalsAt + kTotalsBytes;
// Large enough for a checkpoint of two million blocks. Only what is unread takes memory.
constexpr int64_t kNotesBytes = 256 << 20, kReleasedAtOnce = 1 << 20;
constexpr int64_t kMaxUnreadNotes = 8 << 20, kUsualNoteBytes = 256;

Header no_channel;
char* memory;
int64_t checkpoints_end;
auto& already_missing = *new std::set<std::string>;

bool send(Message kind, std::string_view first, std::string_view second = {}) {
  uint32_t prefix[] = {uint32_t(first.size() + second.size()), uint32_t(kind)};
  int64_t size = sizeof prefix + first.size() + second.size();
  if (!memory || unread_bytes() + size > kNotesBytes - kReleasedAtOnce) return false;
  int64_t head = observe(header().notes_head);
  if (!unread_bytes()) publish(header().notes_origin, head);
  int64_t origin = observe(header().notes_origin);
  for (std::string_view part : {std::string_view(reinterpret_cast<char*>(prefix), sizeof prefix), first, second}) {
    size_t at = (head - origin) % kNotesBytes, before_end = part.copy(memory + kNotesAt + at, kNotesBytes - at);
    part.copy(memory + kNotesAt, part.size(), before_end);
    head += part.size();
  }
  publish(header().notes_head, head);
  return true;
}

struct AppendJson {
  std::string& out;

  void operator()(std::monostate) const { out += "null"; }
  void operator()(int64_t number) const {
    char digits[20];
    out.append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
  }
  void operator()(const std::string& text) const {
    out += '"';
    for (const char *at = text.data(), *end = at + text.size();; ++at) {
      const char* special = std::find_if(at, end, [](unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; });
      out.append(at, special - at);
      if ((at = special) == end) break;
      out += {'\\', 'u', '0', '0', char('0' + *at / 16), "0123456789abcdef"[*at % 16]};
    }
    out += '"';
  }
  void operator()(const std::vector<int32_t>& numbers) const {
    out += '[';
    for (const int32_t& number : numbers) {
      if (&number != numbers.data()) out += ',';
      (*this)(number);
    }
    out += ']';
  }
};

void send_row(const char* table, std::initializer_list<Value> values) {
  static auto& json = *new std::string;
  json.assign("[\"").append(table) += '"';
  for (const Value& value : values) std::visit(AppendJson{json += ','}, value);
  send(Message::Json, json += ']');
}

}  // namespace

std::atomic<Header*> g_header{&no_channel};

void* event_memory() { return memory + kEventsAt; }
void* pattern_memory() { return memory + kPatternsAt; }
void* totals_memory() { return memory + kTotalsAt; }

void use_channel(void* address) {
  memory = static_cast<char*>(address);
  g_header = address ? static_cast<Header*>(address) : &no_channel;
  checkpoints_end = 0;
  already_missing.clear();
}

int64_t unread_bytes() { return observe(header().notes_head) - observe(header().notes_tail); }

bool has_space_for_notes(size_t count) {
  int64_t unread = std::min(unread_bytes(), observe(header().notes_head) - checkpoints_end);
  return unread + int64_t(count) * kUsualNoteBytes <= kMaxUnreadNotes;
}

void note(const char* table, std::initializer_list<Value> values) {
  if (has_space_for_notes(1))
    send_row(table, values);
  else
    note_missing(table, "rows were dropped because the writer fell behind");
}

void note_missing(const char* what, const char* why) {
  if (already_missing.insert(what).second) send_row("missing", {std::string(what), std::string(why)});
}

bool send_checkpoint(Message kind, std::string_view heading, std::string_view rows) {
  if (!send(kind, heading, rows)) return false;
  checkpoints_end = observe(header().notes_head);
  return true;
}

}  // namespace memtrace
