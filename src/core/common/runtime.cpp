#include "common/runtime.h"

#include <chrono>
#include <future>

namespace metatrees {
namespace {

using Seconds = std::chrono::duration<double>;
constexpr Seconds kCallbackInterval(0.1);

double get_monotonic_seconds() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Runtime::parallel_for(Index count, const std::function<void(Index, int)>& task) {
  if (last_callback_seconds_ == 0) last_callback_seconds_ = get_monotonic_seconds();

  std::atomic<Index> next_index{0};
  const auto run_worker = [&](int thread_index) {
    try {
      for (;;) {
        const Index index = next_index.fetch_add(1);
        if (index >= count || is_cancelled_) return;
        task(index, thread_index);
      }
    } catch (const Cancelled&) {
      return;  // The thread that cancelled the work propagates the exception that caused it.
    } catch (...) {
      is_cancelled_ = true;
      throw;
    }
  };

  // The destructors of the futures join the threads, also when progress_callback_ throws.
  std::vector<std::future<void>> workers;
  try {
    for (int i = 0; i < std::min<Index>(thread_count_, count); ++i)
      workers.push_back(std::async(std::launch::async, run_worker, i));
    for (auto& worker : workers) {
      bool is_finished = false;
      while (!is_finished) {
        is_finished = worker.wait_for(kCallbackInterval) == std::future_status::ready;
        if (get_monotonic_seconds() - last_callback_seconds_ < kCallbackInterval.count()) continue;
        last_callback_seconds_ = get_monotonic_seconds();
        progress_callback_(std::min(1.0, static_cast<double>(progress_) / kProgressScale));
      }
      worker.get();
    }
  } catch (...) {
    is_cancelled_ = true;
    throw;
  }
}

}  // namespace metatrees
