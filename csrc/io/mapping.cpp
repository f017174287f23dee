#include "io/mapping.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <vector>

namespace abicheck {
namespace {

// The handler may take no lock, so the registry is a fixed array of atomics.
struct Slot {
  std::atomic<char*> begin;
  std::atomic<size_t> size;
  std::atomic<bool> torn;
};

constexpr size_t kSlots = 1 << 18;  // The kernel's default is 65,530 mappings.
Slot slots[kSlots];
std::atomic<size_t> slots_used{0};
std::mutex registry_mutex;
struct sigaction earlier_handler;

std::vector<size_t>& free_slots() {
  static auto* never_destroyed = new std::vector<size_t>;  // Mappings can outlive statics.
  return *never_destroyed;
}

void on_bus_error(int, siginfo_t* info, void*) {
  auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (size_t i = 0; i < slots_used; ++i) {
    char* begin = slots[i].begin;
    if (!begin || address - reinterpret_cast<uintptr_t>(begin) >= slots[i].size) continue;
    slots[i].torn = true;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(begin, slots[i].size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  sigaction(SIGBUS, &earlier_handler, nullptr);  // Not ours: pass it on.
  raise(SIGBUS);
}

size_t take_slot() {
  std::lock_guard lock(registry_mutex);
  if (slots_used == 0) {
    struct sigaction action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_handler);
  }
  if (free_slots().empty()) {
    if (slots_used == kSlots) throw std::system_error(ENOMEM, std::generic_category());
    return slots_used++;
  }
  size_t slot = free_slots().back();
  free_slots().pop_back();
  return slot;
}

void return_slot(size_t slot) {
  std::lock_guard lock(registry_mutex);
  free_slots().push_back(slot);
}

}  // namespace

Mapping::Mapping(int descriptor, uint64_t offset, uint64_t size) : slot_(take_slot()) {
  static const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  uint64_t lead = offset % page;
  void* begin = mmap(nullptr, size + lead, PROT_READ, MAP_PRIVATE, descriptor,
                     static_cast<off_t>(offset - lead));
  if (begin == MAP_FAILED) {
    int error = errno;
    return_slot(slot_);
    throw std::system_error(error, std::generic_category());
  }
  slots[slot_].torn = false;
  slots[slot_].size = size + lead;
  slots[slot_].begin = static_cast<char*>(begin);
  data_ = {static_cast<char*>(begin) + lead, size};
}

Mapping::~Mapping() {
  munmap(slots[slot_].begin.exchange(nullptr), slots[slot_].size);
  return_slot(slot_);
}

bool Mapping::torn() const { return slots[slot_].torn; }

}  // namespace abicheck
