#include "exchanges.h"

#include "shadows.h"

namespace values {
namespace {

struct InFlight {
  std::shared_ptr<Shadow> sent, received;

  ~InFlight() {
    if (sent) --sent->sends;
    if (received) --received->receives;
  }
};

char* data_at(Shadow& shadow, size_t offset) { return static_cast<char*>(shadow.data.mutable_data()) + offset; }

}  // namespace

// The other ranks of a collective run the same code, so their values are taken to be as accurate as this rank's.
std::shared_ptr<void> prepare_exchange(sim::Exchange& exchange) {
  auto in_flight = std::make_shared<InFlight>();
  auto [sent, sent_offset] = find_shadow(exchange.sent.data);
  auto [received, received_offset] = find_shadow(exchange.received.data);
  if (sent && sent->data && exchange.moves_data && sent_offset + exchange.sent.bytes <= sent->bytes) {
    exchange.sent.data = data_at(*sent, sent_offset);
    ++(in_flight->sent = sent)->sends;
    sent->is_blank = false;
  }
  bool sends = exchange.sent.bytes > 0;
  if (!received) return in_flight;
  if (!sends && exchange.is_collective && !exchange.has_peers) {  // a broadcast from a rank that is not running
    if (received->is_unwritten()) forget(exchange.received.data);
    return in_flight;
  }

  bool is_known = sends ? bool(in_flight->sent) : c10::isIntegralType(received->dtype, true) || (exchange.is_collective && received->data);
  if (!is_known || !exchange.moves_data || received->sample.defined() || received_offset + exchange.received.bytes > received->bytes)
    return forget(exchange.received.data), in_flight;
  if (!received->data) received->allocate();
  if (sends) received->accuracy.include(sent->accuracy);
  // The simulator does not add narrow floats.
  bool is_narrow = c10::isFloatingType(received->dtype) && c10::elementSize(received->dtype) < sizeof(float);
  if (!exchange.is_collective || is_narrow) received->accuracy.include({Origin::Arbitrary});
  exchange.received.data = data_at(*received, received_offset);
  ++(in_flight->received = received)->receives;
  received->is_blank = false;
  return in_flight;
}

}  // namespace values
