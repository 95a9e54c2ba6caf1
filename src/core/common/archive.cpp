#include "common/archive.h"

#include <stdexcept>

namespace metatrees {

template <class Stored, class T>
void Archive::transfer_scalar(const char* key, T& value) {
  Array<Stored> array;
  if (!is_loading()) array = std::vector<Stored>{static_cast<Stored>(value)};
  field(key, array, 1);
  value = static_cast<T>(array[0]);
}

void Archive::field(const char* key, double& value) { transfer_scalar<double>(key, value); }
void Archive::field(const char* key, float& value) { transfer_scalar<double>(key, value); }
void Archive::field(const char* key, int& value) { transfer_scalar<int>(key, value); }
void Archive::field(const char* key, Index& value) { transfer_scalar<int>(key, value); }
void Archive::field(const char* key, bool& value) { transfer_scalar<int>(key, value); }

void Archive::field(const char* key, std::string& value) {
  if (is_loading()) {
    const ArchiveNode& node = find_child(key, ArchiveNode::kTextLayout);
    value.assign(static_cast<const char*>(node.data), node.byte_count);
    return;
  }
  const auto text = std::make_shared<const std::string>(value);
  add_buffer(key, ArchiveNode::kTextLayout, text->data(), length(*text), text);
}

void Archive::check(bool condition, const char* key, const char* problem) const {
  if (condition) return;
  throw std::invalid_argument(std::string("The fit is damaged: its field `") + key + "` " +
                              problem + ". Fit the model again.");
}

Archive Archive::open_list(const char* key) {
  if (is_loading()) return {&find_child(key, ""), nullptr};
  ArchiveNode& child = destination_->children.emplace_back();
  child.key = key;
  return {nullptr, &child};
}

Archive Archive::open_element(Index index) {
  if (is_loading()) return {&source_->children[index], nullptr};
  return {nullptr, &destination_->children.emplace_back()};
}

const ArchiveNode& Archive::find_child(const char* key, const char* layout) const {
  const std::vector<ArchiveNode>& children = source_->children;
  const auto child = std::find_if(children.begin(), children.end(),
                                  [&](const ArchiveNode& node) { return node.key == key; });
  check(child != children.end(), key, "is missing");
  check(child->layout == layout, key, "has the wrong type");
  return *child;
}

const ArchiveNode& Archive::find_buffer(const char* key, const char* layout,
                                        Index element_bytes) const {
  const ArchiveNode& node = find_child(key, layout);
  check(node.byte_count % element_bytes == 0, key, "has the wrong length");
  return node;
}

void Archive::add_buffer(const char* key, const char* layout, const void* data, Index byte_count,
                         std::shared_ptr<const void> owner) {
  destination_->children.push_back({key, layout, data, byte_count, std::move(owner), {}});
}

}  // namespace metatrees
