// Special functions of real numbers. Outside its domain, each gives NaN.
#pragma once

namespace kiln::special {

double Lgamma(double x);
double Digamma(double x);
double Polygamma(double n, double x);
double Zeta(double x, double q);  // Hurwitz's.

// The regularised incomplete gamma and beta functions.
double Igamma(double a, double x);
double Igammac(double a, double x);
double IgammaGradA(double a, double x);
double Betainc(double a, double b, double x);

double Ndtri(double p);  // The quantile of the standard normal distribution.
double Erfinv(double x);

// Those that end in `e` are scaled: I by exp(-|x|), and K by exp(x).
double BesselI0(double x);
double BesselI0e(double x);
double BesselI1(double x);
double BesselI1e(double x);
double BesselJ0(double x);
double BesselJ1(double x);
double BesselK0(double x);
double BesselK0e(double x);
double BesselK1(double x);
double BesselK1e(double x);
double BesselY0(double x);
double BesselY1(double x);

double Expint(double x);  // Ei, for x >= 0.
double Dawsn(double x);
double FresnelCos(double x);  // The integral of cos(pi t^2 / 2) from 0 to x.
double FresnelSin(double x);
double Spence(double x);  // The dilogarithm of 1 - x.

}  // namespace kiln::special
