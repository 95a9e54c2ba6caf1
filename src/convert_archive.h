// Converts between an ArchiveNode and nested R lists. Doubles and ints are R's own vectors. R has
// no floats, so an array of floats or of records is an integer vector of the same bits, whose
// attribute "layout" gives its type. R saves integers portably and bit for bit.
#ifndef METATREES_CONVERT_ARCHIVE_H
#define METATREES_CONVERT_ARCHIVE_H
#include "common/archive.h"
#include "convert.h"

namespace metatrees {

// The result borrows the vectors of `object`.
ArchiveNode read_archive(SEXP object);
Rcpp::RObject write_archive(const ArchiveNode& node);

template <class T>
T load_from_r(SEXP object) {
  T value;
  Archive::load(read_archive(object), value);
  return value;
}

template <class T>
Rcpp::RObject save_to_r(T& value) {
  return write_archive(Archive::save(value));
}

}  // namespace metatrees
#endif
