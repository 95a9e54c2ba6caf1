#include "convert_archive.h"

namespace metatrees {

ArchiveNode read_archive(SEXP object) {
  ArchiveNode node;
  const Index size = Rf_xlength(object);
  if (TYPEOF(object) == REALSXP) {
    node.layout = kLayoutOf<double>;
    node.data = REAL_RO(object);
    node.byte_count = size * static_cast<Index>(sizeof(double));
  } else if (TYPEOF(object) == INTSXP || TYPEOF(object) == LGLSXP) {
    SEXP layout = Rf_getAttrib(object, Rf_install("layout"));
    const bool has_layout = TYPEOF(layout) == STRSXP && Rf_xlength(layout) == 1;
    node.layout = has_layout ? CHAR(STRING_ELT(layout, 0)) : kLayoutOf<int>;
    node.data = TYPEOF(object) == INTSXP ? INTEGER_RO(object) : LOGICAL_RO(object);
    node.byte_count = size * static_cast<Index>(sizeof(int));
  } else if (TYPEOF(object) == STRSXP && size == 1) {
    node.layout = ArchiveNode::kTextLayout;
    node.data = CHAR(STRING_ELT(object, 0));
    node.byte_count = Rf_xlength(STRING_ELT(object, 0));
  } else if (TYPEOF(object) == VECSXP) {
    SEXP keys = Rf_getAttrib(object, R_NamesSymbol);
    node.children.reserve(size);
    for (Index i = 0; i < size; ++i) {
      node.children.push_back(read_archive(VECTOR_ELT(object, i)));
      if (Rf_isNull(keys) == 0) node.children.back().key = CHAR(STRING_ELT(keys, i));
    }
  } else {
    node.layout = Rf_type2char(TYPEOF(object));  // No field has this layout.
  }
  return node;
}

Rcpp::RObject write_archive(const ArchiveNode& node) {
  if (node.layout.empty()) {
    const Index size = length(node.children);
    Rcpp::RObject list = allocate_vector(VECSXP, size);
    const Rcpp::RObject keys = allocate_vector(STRSXP, size);
    for (Index i = 0; i < size; ++i) {
      SET_VECTOR_ELT(list, i, write_archive(node.children[i]));
      SET_STRING_ELT(keys, i, Rf_mkChar(node.children[i].key.c_str()));
    }
    if (size > 0 && !node.children[0].key.empty()) Rf_setAttrib(list, R_NamesSymbol, keys);
    return list;
  }
  if (node.layout == ArchiveNode::kTextLayout)
    return Rf_mkString(std::string(static_cast<const char*>(node.data), node.byte_count).c_str());

  const bool is_double = node.layout == kLayoutOf<double>;
  const Index element_bytes = is_double ? sizeof(double) : sizeof(int);
  Rcpp::RObject values =
      allocate_vector(is_double ? REALSXP : INTSXP, node.byte_count / element_bytes);
  if (node.byte_count > 0) {
    void* destination = is_double ? static_cast<void*>(REAL(values)) : INTEGER(values);
    std::memcpy(destination, node.data, node.byte_count);
  }
  if (!is_double && node.layout != kLayoutOf<int>) values.attr("layout") = node.layout;
  return values;
}

}  // namespace metatrees
