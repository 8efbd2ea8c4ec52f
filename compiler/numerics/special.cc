#include "compiler/numerics/special.h"

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace kiln::special {
namespace {

namespace numext = Eigen::numext;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// Adds up next(0), next(1), ... until a term no longer counts. Every series here is done well
// before the limit.
template <typename Next>
auto Series(Next next) {
  constexpr int kMaxTerms = 200;
  auto sum = next(0);
  for (int n = 1; n < kMaxTerms; ++n) {
    const auto term = next(n);
    sum += term;
    if (std::abs(term) < kEpsilon * std::abs(sum)) break;
  }
  return sum;
}

// C(x) + i S(x).
std::complex<double> Fresnel(double x) {
  using Number = std::complex<double>;
  if (x < 0) return -Fresnel(-x);
  if (x > 1 / kEpsilon) return {0.5, 0.5};
  if (x < 1.5) {
    Number power = x;
    return Series([&](int n) {
      if (n > 0) power *= Number(0, pi / 2 * x * x / n);
      return power / (2.0 * n + 1);
    });
  }
  // It is (1 + i) / 2 erf(z), and erfc has a continued fraction.
  constexpr int kDepth = 160;
  const Number z = Number(0.5, -0.5) * (x / inv_sqrtpi);
  Number fraction = z;
  for (int n = kDepth; n > 0; --n) fraction = z + 0.5 * n / fraction;
  const Number erfc = std::polar(inv_sqrtpi, pi / 2 * std::fmod(x * x, 4)) / fraction;
  return Number(0.5, 0.5) * (1.0 - erfc);
}

// For |z| <= 1/2.
double Dilogarithm(double z) {
  double power = 1;
  return Series([&](int n) { return (power *= z) / ((n + 1) * (n + 1)); });
}

}  // namespace

double Lgamma(double x) { return numext::lgamma(x); }

double Digamma(double x) { return x == 0 ? -kInfinity : numext::digamma(x); }

double Zeta(double x, double q) {
  if (x == 1) return kInfinity;
  if (std::isnan(x) || std::isnan(q)) return kNan;
  if (x > 1 && q == kInfinity) return 0;
  // Eigen sums a term for each step from q up to 9.
  constexpr double kLowestStart = -1e4;
  if (q > kLowestStart || q == std::floor(q) || x != std::floor(x) || x <= 1) {
    return numext::zeta(x, q);
  }
  // The negative terms are the difference of two tails.
  const double fraction = q - std::floor(q);
  const double sign = std::fmod(x, 2) == 0 ? 1 : -1;
  return numext::zeta(x, fraction) +
         sign * (numext::zeta(x, 1 - fraction) - numext::zeta(x, 1 - q));
}

double Polygamma(double n, double x) {
  if (n < 0 || n != std::floor(n)) return kNan;
  if (n == 0) return Digamma(x);
  return (std::fmod(n, 2) == 0 ? -1 : 1) * std::exp(Lgamma(n + 1)) * Zeta(n + 1, x);
}

double Igamma(double a, double x) { return numext::igamma(a, x); }
double Igammac(double a, double x) { return numext::igammac(a, x); }
double IgammaGradA(double a, double x) { return numext::igamma_der_a(a, x); }
double Betainc(double a, double b, double x) { return numext::betainc(a, b, x); }

double Ndtri(double p) { return p < 0 || p > 1 ? kNan : numext::ndtri(p); }

double Erfinv(double x) {
  if (std::abs(x) < 1e-4) return x * (1 + pi / 12 * x * x) / (2 * inv_sqrtpi);
  return std::copysign(Ndtri((1 - std::abs(x)) / 2) / std::numbers::sqrt2, x);
}

double BesselI0(double x) { return numext::bessel_i0(x); }
double BesselI0e(double x) { return numext::bessel_i0e(x); }
double BesselI1(double x) { return numext::bessel_i1(x); }
double BesselI1e(double x) { return numext::bessel_i1e(x); }
double BesselJ0(double x) { return numext::bessel_j0(x); }
double BesselJ1(double x) { return numext::bessel_j1(x); }
double BesselK0(double x) { return numext::bessel_k0(x); }
double BesselK0e(double x) { return numext::bessel_k0e(x); }
double BesselK1(double x) { return numext::bessel_k1(x); }
double BesselK1e(double x) { return numext::bessel_k1e(x); }
double BesselY0(double x) { return numext::bessel_y0(x); }
double BesselY1(double x) { return numext::bessel_y1(x); }

// The standard library's expint throws, and loses digits for large x.
double Expint(double x) {
  if (x < 0) return kNan;
  double term = 1;
  if (x < 40) {
    return std::numbers::egamma + std::log(x) +
           Series([&](int n) { return (term *= x / (n + 1)) / (n + 1); });
  }
  // The series diverges in the end, so it stops at its smallest term.
  return std::exp(x) / x * Series([&](int n) { return n > x ? 0 : term *= n > 0 ? n / x : 1; });
}

double Dawsn(double x) {
  const double square = x * x;
  double term = 1;
  if (square < 40) {
    return x * std::exp(-square) *
           Series([&](int n) { return (term *= n > 0 ? square / n : 1) / (2 * n + 1); });
  }
  return 0.5 / x *
         Series([&](int n) { return n > square ? 0 : term *= n > 0 ? (n - 0.5) / square : 1; });
}

double FresnelCos(double x) { return Fresnel(x).real(); }
double FresnelSin(double x) { return Fresnel(x).imag(); }

double Spence(double x) {
  if (x < 0) return kNan;
  if (x > 1.5) return -Spence(1 / x) - std::log(x) * std::log(x) / 2;
  if (x >= 0.5) return Dilogarithm(1 - x);
  return pi * pi / 6 - Dilogarithm(x) - (x == 0 ? 0 : std::log(x) * std::log1p(-x));
}

}  // namespace kiln::special
