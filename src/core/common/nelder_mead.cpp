// The Nelder-Mead method, declared in optimise.h.
#include "common/optimise.h"

namespace metatrees {
namespace {

// The standard coefficients, as fractions of the way from the centroid to the worst vertex.
constexpr double kReflection = -1;
constexpr double kExpansion = -2;
constexpr double kContraction = 0.5;
constexpr double kShrinkage = 0.5;  // From the best vertex to each of the others.

struct Vertex {
  Doubles parameters;
  double loss;
};

// The centroid of all vertices but the last.
Doubles compute_centroid(const std::vector<Vertex>& simplex) {
  const Index dimension = length(simplex) - 1;
  Doubles centroid(dimension);
  for (Index v = 0; v < dimension; ++v) {
    for (Index j = 0; j < dimension; ++j)
      centroid[j] += simplex[v].parameters[j] / static_cast<double>(dimension);
  }
  return centroid;
}

}  // namespace

Doubles minimise_nelder_mead(const std::function<double(const Doubles&)>& loss,
                             const Doubles& start, double initial_step, int max_evaluations) {
  int evaluation_count = 0;
  // The vertex at origin + fraction * (target - origin).
  const auto make_vertex = [&](const Doubles& origin, const Doubles& target, double fraction) {
    Vertex vertex{origin, 0};
    for (Index j = 0; j < length(origin); ++j)
      vertex.parameters[j] += fraction * (target[j] - origin[j]);
    ++evaluation_count;
    vertex.loss = loss(vertex.parameters);
    if (std::isnan(vertex.loss)) vertex.loss = kInfinity;
    return vertex;
  };

  const Index dimension = length(start);
  std::vector<Vertex> simplex{make_vertex(start, start, 0)};
  for (Index j = 0; j < dimension; ++j) {
    Doubles displaced = start;
    displaced[j] += initial_step;
    simplex.push_back(make_vertex(start, displaced, 1));
  }
  for (;;) {
    std::stable_sort(simplex.begin(), simplex.end(),
                     [](const Vertex& a, const Vertex& b) { return a.loss < b.loss; });
    const Vertex& best = simplex[0];
    if (evaluation_count >= max_evaluations) return best.parameters;
    const Doubles centroid = compute_centroid(simplex);
    Vertex& worst = simplex[dimension];
    const Vertex reflected = make_vertex(centroid, worst.parameters, kReflection);
    if (reflected.loss < best.loss) {
      const Vertex expanded = make_vertex(centroid, worst.parameters, kExpansion);
      worst = expanded.loss < reflected.loss ? expanded : reflected;
      continue;
    }
    if (reflected.loss < simplex[dimension - 1].loss) {
      worst = reflected;
      continue;
    }
    const Vertex contracted = make_vertex(centroid, worst.parameters, kContraction);
    if (contracted.loss < worst.loss) {
      worst = contracted;
      continue;
    }
    for (Index v = 1; v <= dimension; ++v)
      simplex[v] = make_vertex(best.parameters, simplex[v].parameters, kShrinkage);
  }
}

}  // namespace metatrees
