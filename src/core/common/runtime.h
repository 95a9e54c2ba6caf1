// Parallel loops with progress reporting and cancellation. Threads start and end inside each loop,
// so a forked process inherits no thread pool.
#ifndef METATREES_COMMON_RUNTIME_H
#define METATREES_COMMON_RUNTIME_H
#include <atomic>
#include <functional>
#include <utility>

#include "common/numbers.h"

namespace metatrees {

class Runtime {
 public:
  // While a loop runs, the calling thread periodically passes the completed fraction of the work to
  // `progress_callback`, which may throw to cancel the work.
  Runtime(int thread_count, std::function<void(double)> progress_callback)
      : thread_count_(thread_count), progress_callback_(std::move(progress_callback)) {}

  // Calls task(index, thread_index) for every index below `count`, on worker threads;
  // thread_index is below get_thread_count(). An exception in a task cancels the other tasks and is
  // rethrown after all threads have ended.
  void parallel_for(Index count, const std::function<void(Index, int)>& task);
  int get_thread_count() const { return thread_count_; }

  // Long tasks call these from any thread. Both throw once the work has been cancelled.
  void check_cancelled() const {
    if (is_cancelled_.load(std::memory_order_relaxed)) throw Cancelled();
  }
  // Adds `fraction` to the completed fraction of the work.
  void report_progress(double fraction) {
    check_cancelled();
    progress_.fetch_add(static_cast<int64_t>(fraction * progress_weight_ * kProgressScale),
                        std::memory_order_relaxed);
  }
  // Makes later reports count as fractions of a step that is this part of the whole work.
  void set_progress_weight(double weight) { progress_weight_ = weight; }

 private:
  struct Cancelled {};
  // Progress is a fixed-point number, because C++17 has no atomic addition of doubles.
  static constexpr double kProgressScale = 1e15;

  int thread_count_;
  double progress_weight_ = 1;
  std::function<void(double)> progress_callback_;
  std::atomic<bool> is_cancelled_{false};
  std::atomic<int64_t> progress_{0};
  double last_callback_seconds_ = 0;
};

// Calls task(begin, end, thread_index) on consecutive blocks of [0, count), and reports the
// progress of each block.
inline void parallel_for_blocks(Runtime& runtime, Index count, Index block_size,
                                const std::function<void(Index, Index, int)>& task) {
  const Index block_count = (count + block_size - 1) / block_size;
  runtime.parallel_for(block_count, [&](Index block, int thread_index) {
    const Index begin = block * block_size;
    const Index end = std::min(count, begin + block_size);
    task(begin, end, thread_index);
    runtime.report_progress(static_cast<double>(end - begin) / static_cast<double>(count));
  });
}

}  // namespace metatrees
#endif
