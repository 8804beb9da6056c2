"""The predictor that ships: a blend of networks, trees and a Gaussian process, and a reserve for faulty logs."""
