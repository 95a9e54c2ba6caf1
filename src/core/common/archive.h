// Typed storage of fitted parameters. A struct lists its fields once, in a member
// `void serialize(Archive&)` that both saves and loads. Loading throws std::invalid_argument if a
// key is missing or has the wrong type or length.
//
// A field is a scalar, a string, a struct with serialize(), a std::vector of such structs, or an
// Array or std::vector of elements that have a layout. A layout has one letter for each member of
// an element: "d" for a double, "i" for an int and "f" for a float. A fixed-size record of ints and
// floats declares its own, as in `static constexpr const char* kLayout = "iff"`.
#ifndef METATREES_COMMON_ARCHIVE_H
#define METATREES_COMMON_ARCHIVE_H
#include <string>
#include <type_traits>

#include "common/array.h"

namespace metatrees {

// A typed buffer or, if `layout` is empty, a list of children. The bindings convert it to and from
// nested R lists.
struct ArchiveNode {
  static constexpr const char* kTextLayout = "text";

  std::string key;  // Empty for the elements of a sequence.
  std::string layout;
  const void* data = nullptr;
  Index byte_count = 0;
  std::shared_ptr<const void> owner;  // Null if `data` is borrowed.
  std::vector<ArchiveNode> children;
};

template <class T, class = void>
inline constexpr const char* kLayoutOf = nullptr;
template <class T>
inline constexpr const char* kLayoutOf<T, std::void_t<decltype(T::kLayout)>> = T::kLayout;
template <>
inline constexpr const char* kLayoutOf<double> = "d";
template <>
inline constexpr const char* kLayoutOf<float> = "f";
template <>
inline constexpr const char* kLayoutOf<int> = "i";

template <class T, class = void>
inline constexpr bool kHasSerialize = false;
template <class T>
inline constexpr bool kHasSerialize<T, std::void_t<decltype(&T::serialize)>> = true;

class Archive {
 public:
  template <class T>
  static ArchiveNode save(T& value) {
    ArchiveNode node;
    Archive archive(nullptr, &node);
    value.serialize(archive);
    return node;
  }
  // Afterwards the Arrays of `value` share or borrow the buffers of `node`.
  template <class T>
  static void load(const ArchiveNode& node, T& value) {
    Archive archive(&node, nullptr);
    value.serialize(archive);
  }

  bool is_loading() const { return source_ != nullptr; }

  void field(const char* key, double& value);
  void field(const char* key, float& value);  // Stored as a double.
  void field(const char* key, int& value);
  void field(const char* key, Index& value);
  void field(const char* key, bool& value);
  void field(const char* key, std::string& value);

  template <class T>
  void field(const char* key, Array<T>& values) {
    constexpr auto kElementBytes = static_cast<Index>(sizeof(T));
    static_assert(
        std::is_same_v<T, double> || sizeof(T) == 4 * std::char_traits<char>::length(kLayoutOf<T>),
        "kLayout must have one letter for each 32-bit member");
    if (!is_loading()) {
      add_buffer(key, kLayoutOf<T>, values.data(), values.size() * kElementBytes,
                 values.get_owner());
      return;
    }
    const ArchiveNode& node = find_buffer(key, kLayoutOf<T>, kElementBytes);
    values = {static_cast<const T*>(node.data), node.byte_count / kElementBytes, node.owner};
  }

  template <class T>
  void field(const char* key, std::vector<T>& values) {
    if constexpr (kHasSerialize<T>) {
      Archive sequence = open_list(key);
      if (is_loading()) values.resize(sequence.source_->children.size());
      for (Index i = 0; i < length(values); ++i) {
        Archive element = sequence.open_element(i);
        values[i].serialize(element);
      }
    } else {
      Array<T> array(is_loading() ? std::vector<T>() : values);
      field(key, array);
      if (is_loading()) values.assign(array.begin(), array.end());
    }
  }

  template <class T, class = std::enable_if_t<kHasSerialize<T>>>
  void field(const char* key, T& value) {
    Archive list = open_list(key);
    value.serialize(list);
  }

  // A field whose length follows from other fields.
  template <class Container>
  void field(const char* key, Container& values, Index expected_length) {
    field(key, values);
    check(length(values) == expected_length, key, "has the wrong length");
  }

  // Throws unless `condition` holds, saying that the field `key` has the given `problem`.
  void check(bool condition, const char* key, const char* problem) const;

 private:
  Archive(const ArchiveNode* source, ArchiveNode* destination)
      : source_(source), destination_(destination) {}

  Archive open_list(const char* key);
  Archive open_element(Index index);
  const ArchiveNode& find_child(const char* key, const char* layout) const;
  const ArchiveNode& find_buffer(const char* key, const char* layout, Index element_bytes) const;
  void add_buffer(const char* key, const char* layout, const void* data, Index byte_count,
                  std::shared_ptr<const void> owner);
  template <class Stored, class T>
  void transfer_scalar(const char* key, T& value);

  const ArchiveNode* source_;
  ArchiveNode* destination_;
};

}  // namespace metatrees
#endif
