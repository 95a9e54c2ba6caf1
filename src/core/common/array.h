// An immutable array whose copies share one buffer. The buffer is either owned or borrowed from R,
// so that loading a fit copies none of its parameters.
#ifndef METATREES_COMMON_ARRAY_H
#define METATREES_COMMON_ARRAY_H
#include <memory>
#include <utility>

#include "common/numbers.h"

namespace metatrees {

using Floats = std::vector<float>;

template <class T>
class Array {
 public:
  Array() = default;
  // Implicit, so that a vector that has been filled can be assigned to a parameter.
  Array(std::vector<T> values) {
    const auto owned = std::make_shared<const std::vector<T>>(std::move(values));
    data_ = owned->data();
    size_ = length(*owned);
    owner_ = owned;
  }
  // If `owner` is null, the caller keeps `data` alive.
  Array(const T* data, Index size, std::shared_ptr<const void> owner = nullptr)
      : data_(data), size_(size), owner_(std::move(owner)) {}

  const T* data() const { return data_; }
  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](Index index) const { return data_[index]; }
  operator Span<const T>() const { return {data_, size_}; }
  const std::shared_ptr<const void>& get_owner() const { return owner_; }

 private:
  const T* data_ = nullptr;
  Index size_ = 0;
  std::shared_ptr<const void> owner_;
};

}  // namespace metatrees
#endif
