#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace abicheck {

// The cores that this process may use. Page faults limit the gain past eight.
inline size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return static_cast<size_t>(std::clamp(CPU_COUNT(&cores), 1, 8));
}

// Calls work(0) ... work(count - 1) on several threads; rethrows the first failure.
template <typename Work>
void parallel_for(size_t count, Work work) {
  std::atomic<size_t> next{0};
  std::exception_ptr failure;
  std::mutex failure_mutex;
  auto drain = [&] {
    try {
      for (size_t i; (i = next++) < count;) work(i);
    } catch (...) {
      next = count;
      std::lock_guard lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  try {
    for (size_t i = 1; i < std::min(count, usable_cores()); ++i) helpers.emplace_back(drain);
  } catch (const std::system_error&) {
    // A container's process limit: the threads that did start do the work.
  }
  drain();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

// A value computed on first use, by one thread. A failed attempt is repeated.
template <typename T>
class Lazy {
 public:
  template <typename Compute>
  const T& get(Compute compute) const {
    if (!ready_.load(std::memory_order_acquire)) {
      std::lock_guard lock(mutex_);
      if (!ready_.load(std::memory_order_relaxed)) {
        value_ = compute();
        ready_.store(true, std::memory_order_release);
      }
    }
    return value_;
  }

  // No other thread may be using the value.
  void reset() {
    ready_ = false;
    T released = std::move(value_);
  }

 private:
  mutable std::mutex mutex_;
  mutable std::atomic<bool> ready_{false};
  mutable T value_;
};

}  // namespace abicheck
